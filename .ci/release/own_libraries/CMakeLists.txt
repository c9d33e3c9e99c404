# The examples, in programs that also use a protobuf and an Abseil of their own.
cmake_minimum_required(VERSION 3.21)
project(own_libraries C CXX)

find_package(graft REQUIRED)
find_package(protobuf CONFIG REQUIRED)

add_executable(digits ../c/digits.c use_them.cc)
target_link_libraries(digits PRIVATE graft::c protobuf::libprotobuf absl::strings)

# The C++ example beside them, in a target of its own.
add_library(uses_graft STATIC ../cmake/digits.cc)
target_link_libraries(uses_graft PRIVATE graft::graft)
add_executable(cpp_digits use_them.cc)
target_link_libraries(cpp_digits PRIVATE uses_graft protobuf::libprotobuf absl::strings)
