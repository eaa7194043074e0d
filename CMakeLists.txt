cmake_minimum_required(VERSION 3.25)
project(Sluice VERSION 0.1.0 LANGUAGES C CXX)

option(SLUICE_RUNTIME_ONLY "Build only the runtime, which needs no LLVM" OFF)
option(SLUICE_STATIC_LLVM "Link MLIR and LLVM statically: larger tools that start faster" OFF)
option(SLUICE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  message(FATAL_ERROR "Sluice builds on x86-64 Linux only")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
add_compile_options(-Wall -Wextra -Wno-unused-parameter)
include(GNUInstallDirs)

find_path(SLUICE_DLPACK_DIR dlpack/dlpack.h REQUIRED)
add_library(sluice_headers INTERFACE)
target_include_directories(sluice_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(sluice_headers SYSTEM INTERFACE ${SLUICE_DLPACK_DIR})

# Each folder sees the headers of the targets that it links, and no others.
add_subdirectory(runtime)
install(FILES include/sluice/abi.h include/sluice/device.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sluice)
if(SLUICE_RUNTIME_ONLY)
  return()
endif()

include(SluiceLLVM)
add_subdirectory(dialect)
add_subdirectory(passes)
add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(docs)
install(TARGETS sluice sluice-opt)

if(SLUICE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
