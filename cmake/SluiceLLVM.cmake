# Finds LLVM, MLIR and lld 22, and defines the `sluice_mlir` target and the helpers that use it.
find_program(SLUICE_LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
execute_process(COMMAND ${SLUICE_LLVM_CONFIG} --prefix
  OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS ${llvm_prefix})
find_package(MLIR REQUIRED CONFIG HINTS ${llvm_prefix})
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)

add_library(sluice_mlir INTERFACE)
target_include_directories(sluice_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
if(SLUICE_STATIC_LLVM)
  # The imported MLIR targets all depend on shared libLLVM, so name the archives. Their order does
  # not matter to lld.
  file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
  list(FILTER mlir_archives EXCLUDE REGEX "Test|CAPI|MlirOptMain")
  execute_process(COMMAND ${SLUICE_LLVM_CONFIG} --link-static --libfiles
    aarch64 nvptx x86 orcjit passes frontendopenmp lto dtlto option debuginfodwarf supportlsp
    OUTPUT_VARIABLE llvm_archives)
  separate_arguments(llvm_archives UNIX_COMMAND "${llvm_archives}")
  list(FILTER llvm_archives EXCLUDE REGEX "Polly")
  set(compression -l:libz.a -l:libzstd.a)
  target_link_libraries(sluice_mlir INTERFACE ${mlir_archives} ${llvm_archives} ${compression})
  target_link_options(sluice_mlir INTERFACE -fuse-ld=lld -Wl,--gc-sections)
else()
  set(compression z zstd)
  target_link_libraries(sluice_mlir INTERFACE MLIR LLVM)
endif()

add_library(sluice_lld INTERFACE)
foreach(part lldELF lldCommon)
  find_library(SLUICE_${part} ${part} HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
  target_link_libraries(sluice_lld INTERFACE ${SLUICE_${part}})
endforeach()
target_link_libraries(sluice_lld INTERFACE sluice_mlir ${compression})

# One precompiled header serves every folder that uses MLIR.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pch.cpp CONTENT "")
add_library(sluice_pch OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
target_link_libraries(sluice_pch PRIVATE sluice_mlir)
target_include_directories(sluice_pch PRIVATE ${PROJECT_SOURCE_DIR}/dialect)
target_include_directories(sluice_pch SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/dialect)
target_precompile_headers(sluice_pch PRIVATE ${CMAKE_CURRENT_LIST_DIR}/pch.h)

function(sluice_reuse_pch target)
  target_precompile_headers(${target} REUSE_FROM sluice_pch)
  # The header was compiled so, where a program would have -fPIE.
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()

# A library of the compiler, whose headers sit beside its sources.
function(sluice_add_library name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC sluice_mlir)
  sluice_reuse_pch(${name})
endfunction()

# sluice_tablegen(<target> <file.td> <output> <flag> [<output> <flag>...])
function(sluice_tablegen target definitions)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  set(TABLEGEN_OUTPUT)
  while(ARGN)
    list(POP_FRONT ARGN output flag)
    tablegen(MLIR ${output} ${flag}
      EXTRA_INCLUDES ${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/dialect)
  endwhile()
  cmake_path(GET definitions STEM stem)
  add_custom_target(${target}_${stem} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(${target} ${target}_${stem})
endfunction()
