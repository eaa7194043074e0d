add_executable(sluice
  sluice/Commands.cpp sluice/Convert.cpp sluice/Inputs.cpp sluice/Main.cpp sluice/Outputs.cpp
  sluice/PackWeights.cpp sluice/Packer.cpp sluice/Parent.cpp sluice/Quantize.cpp sluice/Source.cpp)
target_link_libraries(sluice PRIVATE sluice_compiler sluice_onnx)
sluice_reuse_pch(sluice)
# The Python package keys its cache on the build id.
target_link_options(sluice PRIVATE -Wl,--build-id=sha1)
set_property(SOURCE sluice/Main.cpp Plugin.cpp
  PROPERTY COMPILE_DEFINITIONS SLUICE_VERSION="${PROJECT_VERSION}")

foreach(tool sluice-opt sluice-lsp-server)
  add_executable(${tool} ${tool}.cpp)
  target_link_libraries(${tool} PRIVATE sluice_passes)
  sluice_reuse_pch(${tool})
endforeach()

# A plugin must share the MLIR of the program that loads it.
if(NOT SLUICE_STATIC_LLVM)
  add_library(SluicePlugin MODULE Plugin.cpp)
  target_link_libraries(SluicePlugin PRIVATE sluice_passes)
  sluice_reuse_pch(SluicePlugin)
  target_link_options(SluicePlugin PRIVATE -fuse-ld=lld)
  set_target_properties(SluicePlugin PROPERTIES PREFIX "")
endif()
