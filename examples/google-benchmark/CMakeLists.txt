cmake_minimum_required(VERSION 3.16)
project(codec CXX)

# benchfleet gives ccache a folder that lasts from one revision to the next.
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "")
endif()

find_package(benchmark REQUIRED) # Debian: libbenchmark-dev

add_library(runs runs.cc)
add_executable(codec main.cc)
target_link_libraries(codec runs)
add_executable(bench_runs bench_runs.cc)
target_link_libraries(bench_runs runs benchmark::benchmark)
