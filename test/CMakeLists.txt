find_package(GTest REQUIRED)
add_executable(sluice-unit-tests unit/CompilerTest.cpp unit/CpuQuotaTest.cpp unit/OpsTest.cpp
  unit/RuntimeTest.cpp unit/TablesTest.cpp)
target_link_libraries(sluice-unit-tests PRIVATE sluice_compiler sluice_runtime GTest::gtest_main)
add_test(NAME unit COMMAND sluice-unit-tests)

# The tests of the CUDA target need the toolkit's header. Without it they skip, and say so.
find_path(SLUICE_CUDA_INCLUDE_DIR cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(SLUICE_CUDA_INCLUDE_DIR)
  target_sources(sluice-unit-tests PRIVATE unit/CudaHeaderTest.cpp unit/OpsOnCudaTest.cpp)
  target_include_directories(sluice-unit-tests SYSTEM PRIVATE ${SLUICE_CUDA_INCLUDE_DIR})

  # It takes the driver's name, and stays in a folder of its own that no loader searches.
  add_library(sluice_simulator SHARED simulator/Driver.cpp simulator/Grid.cpp simulator/Memory.cpp
    simulator/Module.cpp simulator/Streams.cpp simulator/Traffic.cpp)
  target_include_directories(sluice_simulator SYSTEM PRIVATE
    ${LLVM_INCLUDE_DIRS} ${SLUICE_CUDA_INCLUDE_DIR})
  target_link_libraries(sluice_simulator PRIVATE LLVM)
  target_compile_options(sluice_simulator PRIVATE -O2)
  set_target_properties(sluice_simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/simulator)
  add_dependencies(sluice-unit-tests sluice_simulator)
  set_property(SOURCE unit/OpsOnCudaTest.cpp PROPERTY COMPILE_DEFINITIONS
    SLUICE_SIMULATOR="$<TARGET_FILE:sluice_simulator>")
else()
  message(WARNING "cuda.h was not found, so the tests of the CUDA target will skip")
endif()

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

# The Python that the package is built for needs the packages of peer-requirements.txt.
if(SLUICE_BUILD_PYTHON)
  set(pytest ${Python_EXECUTABLE} -m pytest -q -m "not full")
  add_test(NAME python COMMAND ${pytest} -n auto test/python --ignore-glob */paddle_*
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_test(NAME python-paddle COMMAND ${pytest} test/python/paddle_front_end
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python python-paddle PROPERTIES
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python TIMEOUT 1500)
endif()

# The end-to-end tests build these against an installed Sluice. This gives the linter their flags.
add_library(sluice_examples OBJECT EXCLUDE_FROM_ALL
  ../examples/cpp/jit.cpp ../examples/cpp/load_library.cpp ../examples/cpp/serve.cpp)
target_link_libraries(sluice_examples PRIVATE sluice_headers)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_subdirectory(sanitizers)
endif()
