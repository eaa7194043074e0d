# Builds the runtime for the other kind of CPU, as `foreign_archive`, if its cross-compiler is there.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(foreign_triple x86_64-linux-gnu)
else()
  set(foreign_triple aarch64-linux-gnu)
  set(foreign_flags ${SLUICE_AARCH64_RUNTIME_FLAGS})
endif()
find_program(SLUICE_CROSS_CXX ${foreign_triple}-g++)
if(NOT SLUICE_CROSS_CXX)
  message(STATUS "${foreign_triple}-g++ is missing, so this build will not cross-compile libraries")
  return()
endif()

get_target_property(sources sluice_runtime SOURCES)
list(FILTER sources EXCLUDE REGEX "^Cuda/")
set(objects)
foreach(source IN LISTS sources)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/foreign_${source}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${SLUICE_CROSS_CXX} -std=c++20 -DNDEBUG -fPIC -fvisibility=hidden -fsigned-char
      ${SLUICE_RUNTIME_FLAGS} ${foreign_flags} -I${PROJECT_SOURCE_DIR}/include
      -idirafter ${SLUICE_DLPACK_DIR} -MD -MF ${object}.d
      -c ${PROJECT_SOURCE_DIR}/runtime/${source} -o ${object}
    DEPFILE ${object}.d
    VERBATIM)
  list(APPEND objects ${object})
endforeach()
set(foreign_archive ${CMAKE_CURRENT_BINARY_DIR}/libforeign_runtime.a)
add_custom_command(OUTPUT ${foreign_archive}
  COMMAND ${CMAKE_COMMAND} -E rm -f ${foreign_archive}
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-ar rcs ${foreign_archive} ${objects}
  DEPENDS ${objects}
  VERBATIM)
