# What ships inside each compiled library: the runtime as one object, in which only its entry points
# are visible. They are weak, so that any number of libraries link into one program.
set(runtime_object ${CMAKE_CURRENT_BINARY_DIR}/runtime.o)
find_program(SLUICE_LD_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_custom_command(OUTPUT ${runtime_object}
  COMMAND ${SLUICE_LD_LLD} -r --force-group-allocation -o ${runtime_object}
    --whole-archive $<TARGET_FILE:sluice_runtime>
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy --wildcard --remove-section=.llvm_addrsig
    --keep-global-symbol=sluice_runtime* --weaken-symbol=sluice_runtime* ${runtime_object}
  DEPENDS sluice_runtime
  VERBATIM)
set(abi_header ${PROJECT_SOURCE_DIR}/include/sluice/abi.h)
set(dlpack_header ${SLUICE_DLPACK_DIR}/dlpack/dlpack.h)
set_source_files_properties(Aot/Embedded.cpp PROPERTIES
  OBJECT_DEPENDS "${runtime_object};${abi_header};${dlpack_header}"
  SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE Aot/Embedded.cpp PROPERTY COMPILE_DEFINITIONS
  SLUICE_RUNTIME_OBJECT="${runtime_object}"
  SLUICE_ABI_HEADER="${abi_header}"
  SLUICE_DLPACK_HEADER="${dlpack_header}")

sluice_add_library(sluice_compiler
  Aot/Embedded.cpp
  Aot/Header.cpp
  Aot/Link.cpp
  Aot/Package.cpp

  Compile/Artifact.cpp
  Compile/Compiler.cpp
  Compile/CpuTarget.cpp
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
  Files/Tensor.cpp
  Files/TensorText.cpp

  Run/Invocation.cpp
  Run/Library.cpp
  Run/Timing.cpp)
if(SLUICE_STATIC_LLVM)
  target_sources(sluice_compiler PRIVATE Aot/NoPolly.cpp)
endif()
target_link_libraries(sluice_compiler
  PUBLIC sluice_headers sluice_passes
  PRIVATE sluice_runtime sluice_lld ${CMAKE_DL_LIBS})
