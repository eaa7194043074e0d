# What ships inside each compiled library: its target's part of the runtime as one object, in which
# only the entry points are visible. They are weak, so that any number of libraries link into one
# program.
find_program(SLUICE_LD_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
function(sluice_runtime_object object symbol archive)
  add_custom_command(OUTPUT ${object}
    COMMAND ${SLUICE_LD_LLD} -r --force-group-allocation -o ${object} --undefined=${symbol}
      ${archive}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy --wildcard --remove-section=.llvm_addrsig
      --keep-global-symbol=sluice_runtime* --weaken-symbol=sluice_runtime* ${object}
    DEPENDS ${archive}
    VERBATIM)
endfunction()
set(cpu_runtime ${CMAKE_CURRENT_BINARY_DIR}/cpu_runtime.o)
set(cuda_runtime ${CMAKE_CURRENT_BINARY_DIR}/cuda_runtime.o)
set(model_runtime ${CMAKE_CURRENT_BINARY_DIR}/model_runtime.o)
sluice_runtime_object(${cpu_runtime} sluice_runtime4_call $<TARGET_FILE:sluice_runtime>)
sluice_runtime_object(${cuda_runtime} sluice_runtime4_cuda_call $<TARGET_FILE:sluice_runtime>)
sluice_runtime_object(${model_runtime} sluice_runtime4_open $<TARGET_FILE:sluice_runtime>)
include(SluiceCrossRuntime)
if(foreign_archive)
  set(foreign_cpu_runtime ${CMAKE_CURRENT_BINARY_DIR}/foreign_cpu_runtime.o)
  set(foreign_model_runtime ${CMAKE_CURRENT_BINARY_DIR}/foreign_model_runtime.o)
  sluice_runtime_object(${foreign_cpu_runtime} sluice_runtime4_call ${foreign_archive})
  sluice_runtime_object(${foreign_model_runtime} sluice_runtime4_open ${foreign_archive})
else()
  set(foreign_cpu_runtime ${CMAKE_CURRENT_BINARY_DIR}/no_runtime.o)
  set(foreign_model_runtime ${foreign_cpu_runtime})
  file(CONFIGURE OUTPUT ${foreign_cpu_runtime} CONTENT "")
endif()
set(model_header ${PROJECT_SOURCE_DIR}/include/sluice/model.h)
set(abi_header ${PROJECT_SOURCE_DIR}/include/sluice/abi.h)
set(device_header ${PROJECT_SOURCE_DIR}/include/sluice/device.h)
set(sparse_header ${PROJECT_SOURCE_DIR}/include/sluice/sparse.h)
set(dlpack_header ${SLUICE_DLPACK_DIR}/dlpack/dlpack.h)
set(embedded ${cpu_runtime} ${cuda_runtime} ${model_runtime}
  ${foreign_cpu_runtime} ${foreign_model_runtime}
  ${abi_header} ${device_header} ${model_header} ${sparse_header} ${dlpack_header})
set_source_files_properties(Aot/Embedded.cpp PROPERTIES
  OBJECT_DEPENDS "${embedded}" SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE Aot/Embedded.cpp PROPERTY COMPILE_DEFINITIONS
  SLUICE_CPU_RUNTIME="${cpu_runtime}"
  SLUICE_CUDA_RUNTIME="${cuda_runtime}"
  SLUICE_MODEL_RUNTIME="${model_runtime}"
  SLUICE_FOREIGN_CPU_RUNTIME="${foreign_cpu_runtime}"
  SLUICE_FOREIGN_MODEL_RUNTIME="${foreign_model_runtime}"
  SLUICE_MODEL_HEADER="${model_header}"
  SLUICE_ABI_HEADER="${abi_header}"
  SLUICE_DEVICE_HEADER="${device_header}"
  SLUICE_SPARSE_HEADER="${sparse_header}"
  SLUICE_DLPACK_HEADER="${dlpack_header}")

sluice_add_library(sluice_compiler
  Aot/Embedded.cpp
  Aot/Header.cpp
  Aot/Link.cpp
  Aot/Package.cpp
  Aot/SystemNames.cpp
  Aot/Weights.cpp

  Compile/Artifact.cpp
  Compile/Backend.cpp
  Compile/Compiler.cpp
  Compile/CpuTarget.cpp
  Compile/CudaTarget.cpp
  Compile/CudaToolkit.cpp
  Compile/Description.cpp
  Compile/Entries.cpp
  Compile/Explanation.cpp
  Compile/Jit.cpp
  Compile/Limits.cpp
  Compile/Parse.cpp
  Compile/Report.cpp
  Compile/Session.cpp
  Compile/StoredWeights.cpp
  Compile/TypedCall.cpp

  Files/Archive.cpp
  Files/MappedFile.cpp
  Files/MemoryFile.cpp
  Files/Npy.cpp
  Files/Npz.cpp
  Files/Safetensors.cpp
  Files/Shards.cpp
  Files/StagedFiles.cpp
  Files/Tensor.cpp
  Files/TensorText.cpp
  Files/Zip.cpp

  Graph/Bags.cpp
  Graph/Builder.cpp
  Graph/Elementwise.cpp
  Graph/Extent.cpp
  Graph/Formulas.cpp
  Graph/Gathers.cpp
  Graph/Moves.cpp
  Graph/OpList.cpp
  Graph/Products.cpp
  Graph/Scalar.cpp

  Ops/Calls.cpp
  Ops/OpGraph.cpp
  Ops/Results.cpp

  Run/Device.cpp
  Run/Invocation.cpp
  Run/Timing.cpp)
if(SLUICE_STATIC_LLVM)
  set(absent_targets ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM absent_targets AArch64 NVPTX X86)
  list(TRANSFORM absent_targets REPLACE "(.+)" "ABSENT(\\1)")
  list(JOIN absent_targets "\n" absent_targets)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/StaticStubs.cpp.in StaticStubs.cpp @ONLY)
  target_sources(sluice_compiler PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/StaticStubs.cpp)
endif()
target_link_libraries(sluice_compiler
  PUBLIC sluice_headers sluice_loader sluice_passes sluice_runtime
  PRIVATE sluice_lld ${CMAKE_DL_LIBS})

add_subdirectory(Onnx)

# A shared library of the compiler that exports only what the file `exports` names.
function(sluice_add_shared_library name exports)
  add_library(${name} SHARED ${ARGN})
  target_link_libraries(${name} PUBLIC sluice_headers PRIVATE sluice_compiler)
  cmake_path(ABSOLUTE_PATH exports)
  target_link_options(${name} PRIVATE
    -fuse-ld=lld -Wl,--version-script=${exports} -Wl,--no-undefined)
  set_target_properties(${name} PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports})
endfunction()

# The C++ interface, for programs outside this build.
sluice_add_shared_library(sluice_shared exports.map
  $<TARGET_OBJECTS:sluice_compiler> $<TARGET_OBJECTS:sluice_loader>)
target_compile_features(sluice_shared INTERFACE cxx_std_20)
set_target_properties(sluice_shared PROPERTIES OUTPUT_NAME sluice)
add_library(Sluice::compiler ALIAS sluice_shared)

sluice_add_shared_library(sluice_infiniop InfiniCore/exports.map
  InfiniCore/Embeddings.cpp InfiniCore/Objects.cpp InfiniCore/Runtime.cpp)
