# cmake -S examples/cpp -B out -DCMAKE_PREFIX_PATH=<where Sluice is installed>
cmake_minimum_required(VERSION 3.25)
project(SluiceExamples LANGUAGES CXX)
find_package(Sluice 0.1 REQUIRED)

add_executable(load_library load_library.cpp)
target_link_libraries(load_library PRIVATE Sluice::runtime)

find_package(Threads REQUIRED)
add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE Sluice::runtime Threads::Threads)

if(TARGET Sluice::compiler)
  add_executable(jit jit.cpp)
  target_link_libraries(jit PRIVATE Sluice::compiler)
endif()
