# ops.md and passes.md come from ODS. `docs` rewrites them, and `check-docs` fails if they are stale.
add_custom_target(docs)
add_custom_target(check-docs)

function(reference_page page definitions generator)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${page})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  file(GLOB sources ${PROJECT_SOURCE_DIR}/dialect/*.td)
  add_custom_command(OUTPUT ${generated}
    COMMAND ${MLIR_TABLEGEN_EXE} ${generator} ${definitions} ${includes}
      -I${PROJECT_SOURCE_DIR}/dialect -o ${generated}
    DEPENDS ${definitions} ${sources})
  add_custom_target(write-${page} DEPENDS ${generated}
    COMMAND ${CMAKE_COMMAND} -E copy ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/${page})
  add_custom_target(check-${page} DEPENDS ${generated}
    COMMAND diff -u ${CMAKE_CURRENT_SOURCE_DIR}/${page} ${generated}
    COMMENT "Comparing ${page}; ./dev docs brings it up to date")
  add_dependencies(docs write-${page})
  add_dependencies(check-docs check-${page})
endfunction()

reference_page(ops.md ${PROJECT_SOURCE_DIR}/dialect/Ops.td -gen-dialect-doc)
reference_page(passes.md ${PROJECT_SOURCE_DIR}/passes/Passes.td -gen-pass-doc)
