# What ships inside each compiled library: its target's part of the runtime as one object, in which
# only the entry points are visible. They are weak, so that any number of libraries link into one
# program.
find_program(SLUICE_LD_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
function(sluice_runtime_object object symbol)
  add_custom_command(OUTPUT ${object}
    COMMAND ${SLUICE_LD_LLD} -r --force-group-allocation -o ${object} --undefined=${symbol}
      $<TARGET_FILE:sluice_runtime>
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy --wildcard --remove-section=.llvm_addrsig
      --keep-global-symbol=sluice_runtime* --weaken-symbol=sluice_runtime* ${object}
    DEPENDS sluice_runtime
    VERBATIM)
endfunction()
set(cpu_runtime ${CMAKE_CURRENT_BINARY_DIR}/cpu_runtime.o)
set(cuda_runtime ${CMAKE_CURRENT_BINARY_DIR}/cuda_runtime.o)
sluice_runtime_object(${cpu_runtime} sluice_runtime2_call)
sluice_runtime_object(${cuda_runtime} sluice_runtime2_cuda_call)
set(abi_header ${PROJECT_SOURCE_DIR}/include/sluice/abi.h)
set(device_header ${PROJECT_SOURCE_DIR}/include/sluice/device.h)
set(sparse_header ${PROJECT_SOURCE_DIR}/include/sluice/sparse.h)
set(dlpack_header ${SLUICE_DLPACK_DIR}/dlpack/dlpack.h)
set_source_files_properties(Aot/Embedded.cpp PROPERTIES
  OBJECT_DEPENDS
    "${cpu_runtime};${cuda_runtime};${abi_header};${device_header};${sparse_header};${dlpack_header}"
  SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE Aot/Embedded.cpp PROPERTY COMPILE_DEFINITIONS
  SLUICE_CPU_RUNTIME="${cpu_runtime}"
  SLUICE_CUDA_RUNTIME="${cuda_runtime}"
  SLUICE_ABI_HEADER="${abi_header}"
  SLUICE_DEVICE_HEADER="${device_header}"
  SLUICE_SPARSE_HEADER="${sparse_header}"
  SLUICE_DLPACK_HEADER="${dlpack_header}")

sluice_add_library(sluice_compiler
  Aot/Embedded.cpp
  Aot/Header.cpp
  Aot/Link.cpp
  Aot/Package.cpp

  Compile/Artifact.cpp
  Compile/Backend.cpp
  Compile/Compiler.cpp
  Compile/CpuTarget.cpp
  Compile/CudaTarget.cpp
  Compile/CudaToolkit.cpp
  Compile/Description.cpp
  Compile/Entries.cpp
  Compile/Jit.cpp
  Compile/Parse.cpp
  Compile/Report.cpp
  Compile/Session.cpp

  Files/MappedFile.cpp
  Files/Npy.cpp
  Files/Safetensors.cpp
  Files/StagedFiles.cpp
  Files/TemporaryFolder.cpp
  Files/Tensor.cpp
  Files/TensorText.cpp

  Ops/Builders.cpp
  Ops/Calls.cpp
  Ops/OpGraph.cpp
  Ops/Results.cpp

  Run/Device.cpp
  Run/Invocation.cpp
  Run/Library.cpp
  Run/Timing.cpp)
if(SLUICE_STATIC_LLVM)
  target_sources(sluice_compiler PRIVATE Aot/NoPolly.cpp)
endif()
target_link_libraries(sluice_compiler
  PUBLIC sluice_headers sluice_passes sluice_runtime
  PRIVATE sluice_lld ${CMAKE_DL_LIBS})

# InfiniCore's C API. The library exports nothing else.
add_library(sluice_infiniop SHARED InfiniCore/Embeddings.cpp InfiniCore/Objects.cpp)
target_link_libraries(sluice_infiniop PUBLIC sluice_headers PRIVATE sluice_compiler)
set(infiniop_exports ${CMAKE_CURRENT_SOURCE_DIR}/InfiniCore/exports.map)
target_link_options(sluice_infiniop PRIVATE
  -fuse-ld=lld -Wl,--version-script=${infiniop_exports} -Wl,--no-undefined)
set_target_properties(sluice_infiniop PROPERTIES SOVERSION 1 LINK_DEPENDS ${infiniop_exports})
