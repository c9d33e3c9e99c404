# cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/you/unpacked/graft
cmake_minimum_required(VERSION 3.21)
project(digits CXX)

find_package(graft 0.1 REQUIRED)

add_executable(digits digits.cc)
target_link_libraries(digits PRIVATE graft::graft)
