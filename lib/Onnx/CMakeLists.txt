# The classes are generated from ONNX's schema, and protobuf is linked statically. So the command
# needs neither installed, and pays for no shared library when it starts.
find_file(SLUICE_ONNX_SCHEMA onnx/onnx.proto)
find_program(SLUICE_PROTOC protoc)
find_library(SLUICE_PROTOBUF libprotobuf-lite.a)
if(NOT SLUICE_ONNX_SCHEMA OR NOT SLUICE_PROTOC OR NOT SLUICE_PROTOBUF)
  message(FATAL_ERROR "onnx/onnx.proto, protoc or libprotobuf-lite.a is missing. On Debian, "
    "`./dev packages` installs all that the build needs.")
endif()
cmake_path(GET SLUICE_ONNX_SCHEMA PARENT_PATH schema_folder)
add_custom_command(OUTPUT onnx.pb.cc onnx.pb.h DEPENDS ${SLUICE_ONNX_SCHEMA}
  COMMAND ${SLUICE_PROTOC} -I${schema_folder} --cpp_out=lite:. ${SLUICE_ONNX_SCHEMA})
add_library(sluice_onnx_schema STATIC onnx.pb.cc)
target_compile_options(sluice_onnx_schema PRIVATE -w)
target_include_directories(sluice_onnx_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sluice_onnx_schema PUBLIC ${SLUICE_PROTOBUF})

sluice_add_library(sluice_onnx
  AttentionOps.cpp
  BagLoops.cpp
  ElementwiseOps.cpp
  GatherOps.cpp
  Import.cpp
  Importer.cpp
  Model.cpp
  MoveOps.cpp
  Node.cpp
  NormOps.cpp
  ReductionOps.cpp
  SourceOps.cpp
  Terms.cpp)
target_link_libraries(sluice_onnx PUBLIC sluice_compiler PRIVATE sluice_onnx_schema)
