# sluice compile examples/bag_norm.mlir -o out
# cmake -S examples/c -B out/c -DCMAKE_PREFIX_PATH=$PWD/out && cmake --build out/c
cmake_minimum_required(VERSION 3.16)
project(PoolBags C)
set(LINKAGE static CACHE STRING "static or shared")

find_package(bag_norm REQUIRED)
add_executable(pool_bags pool_bags.c)
target_link_libraries(pool_bags PRIVATE bag_norm::${LINKAGE} m)
