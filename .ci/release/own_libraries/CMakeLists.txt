# The C example, in a program that also uses a protobuf and an Abseil of its own.
cmake_minimum_required(VERSION 3.21)
project(own_libraries C CXX)

find_package(graft REQUIRED)
find_package(protobuf CONFIG REQUIRED)

add_executable(digits ../c/digits.c use_them.cc)
target_link_libraries(digits PRIVATE graft::c protobuf::libprotobuf absl::strings)
