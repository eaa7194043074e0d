find_package(GTest REQUIRED)
add_executable(sluice-unit-tests unit/CompilerTest.cpp unit/RuntimeTest.cpp)
target_link_libraries(sluice-unit-tests PRIVATE sluice_compiler sluice_runtime GTest::gtest_main)
add_test(NAME unit COMMAND sluice-unit-tests)

find_program(SLUICE_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${SLUICE_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME reference-pages COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} -t check-docs)

# The end-to-end tests need the packages of requirements.txt, which `./dev` puts in .venv.
find_program(SLUICE_TEST_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin REQUIRED NO_CACHE)
add_test(NAME end-to-end COMMAND ${SLUICE_TEST_PYTHON} -m pytest -q -n auto -m "not full"
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(end-to-end PROPERTIES
  ENVIRONMENT SLUICE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} TIMEOUT 3000)
