find_package(Threads REQUIRED)

# Runs beside every kernel, in programs that may have no C++ library.
add_library(sluice_runtime STATIC
  Arguments.cpp Call.cpp CpuQuota.cpp Errors.cpp Machine.cpp Processor.cpp Workspace.cpp
  CpuEntry.cpp Launch.cpp ThreadPool.cpp Model.cpp WeightsFile.cpp
  Cuda/Driver.cpp Cuda/Entry.cpp Cuda/Images.cpp Cuda/State.cpp)
target_include_directories(sluice_runtime PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sluice_runtime PUBLIC sluice_headers Threads::Threads ${CMAKE_DL_LIBS})
set(SLUICE_RUNTIME_FLAGS -O2 -g0 -fno-exceptions -fno-rtti -fno-stack-protector -ffunction-sections
  -fdata-sections -fno-tree-vectorize -fno-unroll-loops CACHE INTERNAL "")
# Its atomics would otherwise call into libgcc.
set(SLUICE_AARCH64_RUNTIME_FLAGS -mno-outline-atomics CACHE INTERNAL "")
target_compile_options(sluice_runtime PRIVATE ${SLUICE_RUNTIME_FLAGS})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(sluice_runtime PRIVATE ${SLUICE_AARCH64_RUNTIME_FLAGS})
endif()
set_target_properties(sluice_runtime PROPERTIES CXX_VISIBILITY_PRESET hidden)
# As one unit, the checks of each argument are inlined.
set_target_properties(sluice_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(Arguments.cpp Call.cpp PROPERTIES UNITY_GROUP checks)

# Opens compiled libraries and tables for C++ programs. It is no part of what those libraries embed.
add_library(sluice_loader STATIC
  Loader/Headers.cpp Loader/Library.cpp Loader/Memory.cpp Loader/OpenFile.cpp
  Loader/SafetensorsIndex.cpp Loader/TensorFile.cpp)
target_include_directories(sluice_loader PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(sluice_loader SYSTEM PRIVATE ${SLUICE_JSON_DIR})
target_link_libraries(sluice_loader PUBLIC sluice_headers PRIVATE ${CMAKE_DL_LIBS})
target_compile_features(sluice_loader INTERFACE cxx_std_20)
add_library(Sluice::runtime ALIAS sluice_loader)
