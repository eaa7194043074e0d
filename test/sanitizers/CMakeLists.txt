# Programs that hold their own instrumented copy of our readers or our runtime. `./dev test --full`
# builds and runs them.
function(sluice_add_sanitized name sanitizers)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_compile_options(${name} PRIVATE -O1 -g -fsanitize=${sanitizers} -fno-sanitize-recover=all
    -fno-sanitize=function,vptr -D_GLIBCXX_ASSERTIONS)
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
  target_link_libraries(${name} PRIVATE sluice_headers)
  # The linter sees these sources in their own targets.
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

set(readers Archive MappedFile Npy Npz Safetensors Shards Tensor TensorText Zip)
list(TRANSFORM readers REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/lib/Files/\\1.cpp")
set(loaders Headers Memory SafetensorsIndex)
list(TRANSFORM loaders REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/runtime/Loader/\\1.cpp")
sluice_add_sanitized(sluice-fuzz-readers fuzzer,address,undefined
  FuzzReaders.cpp ${readers} ${loaders})
target_include_directories(sluice-fuzz-readers PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(sluice-fuzz-readers PRIVATE sluice_mlir z)

# The linker takes only the kernels from this library, since the runtime is there already.
set(bags ${CMAKE_CURRENT_BINARY_DIR}/libmean_bags.a)
add_custom_command(OUTPUT ${bags} DEPENDS sluice
  COMMAND sluice compile ${PROJECT_SOURCE_DIR}/examples/mean_bags.mlir -o .)
set(runtime Arguments Call CpuEntry CpuQuota Errors Launch Machine Processor ThreadPool Workspace)
list(TRANSFORM runtime REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/runtime/\\1.cpp")
sluice_add_sanitized(sluice-fuzz-launch fuzzer,address,undefined FuzzLaunch.cpp ${runtime} ${bags})
sluice_add_sanitized(sluice-race-callers thread RaceCallers.cpp ${runtime} ${bags})
target_link_libraries(sluice-fuzz-launch PRIVATE ${bags})
target_link_libraries(sluice-race-callers PRIVATE ${bags})

# This gives the linter their flags.
add_library(sluice_sanitizer_sources OBJECT EXCLUDE_FROM_ALL
  FuzzLaunch.cpp FuzzReaders.cpp RaceCallers.cpp)
target_link_libraries(sluice_sanitizer_sources PRIVATE sluice_compiler)
