# find_package(graft) gives two targets:
#
#   graft::graft   the C++ API and the C API
#   graft::c       the C API alone, which puts no Abseil or protobuf on the include path
#
# Both link the project's own LibTorch if it has one, and otherwise the archive's. Set
# graft_LIBTORCH to the folder that has LibTorch's lib/ and include/ to choose one yourself.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(graft_FOUND FALSE)
  set(graft_NOT_FOUND_MESSAGE "graft needs CMake 3.21 or later.")
  return()
endif()
if(TARGET graft::graft)
  return()
endif()
cmake_policy(VERSION 3.21)

# Where find_package(Torch) has looked or would look. It is not called, since it needs a C++
# compiler, and for most builds of LibTorch either CUDA or protobuf.
function(_graft_find_libtorch prefix result)
  if(graft_LIBTORCH)
    set(${result} "${graft_LIBTORCH}" PARENT_SCOPE)
    return()
  endif()
  unset(_graft_torch_cpu)
  find_library(_graft_torch_cpu torch_cpu NO_CACHE NO_DEFAULT_PATH
    PATHS "${TORCH_INSTALL_PREFIX}" "${Torch_DIR}/../../.." ${Torch_ROOT} ENV Torch_DIR ENV Torch_ROOT
          ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH
    PATH_SUFFIXES lib ../../lib ../../../lib)
  set(folder "${prefix}/libtorch")
  if(_graft_torch_cpu)
    # Conda's Python package has links to the libraries, but not the headers.
    file(REAL_PATH "${_graft_torch_cpu}" _graft_torch_cpu)
    get_filename_component(folder "${_graft_torch_cpu}/../.." ABSOLUTE)
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

function(_graft_libtorch_version folder result)
  set(${result} "" PARENT_SCOPE)
  foreach(header headeronly/version.h csrc/api/include/torch/version.h)
    if(EXISTS "${folder}/include/torch/${header}" AND EXISTS "${folder}/lib/libtorch_cpu.so")
      file(READ "${folder}/include/torch/${header}" text)
      if(text MATCHES "TORCH_VERSION_MAJOR ([0-9]+).*#define TORCH_VERSION_MINOR ([0-9]+)")
        set(${result} "${CMAKE_MATCH_1}.${CMAKE_MATCH_2}" PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

function(_graft_add_targets prefix libtorch)
  set(torch_libraries "${libtorch}/lib/libtorch_cpu.so" "${libtorch}/lib/libc10.so")
  list(JOIN torch_libraries "," torch_list)
  add_library(graft::c SHARED IMPORTED)
  set_target_properties(graft::c PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/libgraft.so"
    IMPORTED_SONAME libgraft.so
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_LINK_LIBRARIES "${torch_libraries}"
    # The program loads LibTorch first, though it may not call it: libgraft.so would load the
    # archive's.
    INTERFACE_LINK_OPTIONS "-Wl,--push-state,--no-as-needed,${torch_list},--pop-state")

  # -I comes before every system folder, such as a LibTorch's that has an Abseil too.
  # NDEBUG_SANITIZER keeps Abseil's layouts in a program that is built with a sanitizer.
  set(options "-I${prefix}/include/graft-third-party" -DNDEBUG_SANITIZER)
  set(includes "${libtorch}/include" "${libtorch}/include/torch/csrc/api/include")
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 18)
    list(APPEND options -fclang-abi-compat=17)
  endif()
  add_library(graft::graft INTERFACE IMPORTED)
  set_target_properties(graft::graft PROPERTIES
    INTERFACE_COMPILE_FEATURES "$<$<BOOL:${CMAKE_CXX_COMPILER_LOADED}>:cxx_std_20>"
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:${options}>"
    INTERFACE_INCLUDE_DIRECTORIES "$<$<COMPILE_LANGUAGE:CXX>:${includes}>"
    INTERFACE_LINK_DIRECTORIES "${prefix}/lib"
    INTERFACE_LINK_LIBRARIES "graft::c;graft-third-party")
endfunction()

get_filename_component(_graft_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
_graft_find_libtorch("${_graft_prefix}" _graft_libtorch)
_graft_libtorch_version("${_graft_libtorch}" _graft_libtorch_version)
if(_graft_libtorch_version STREQUAL "@LIBTORCH@")
  _graft_add_targets("${_graft_prefix}" "${_graft_libtorch}")
  if(NOT graft_FIND_QUIETLY)
    message(STATUS "Found graft @VERSION@, with LibTorch @LIBTORCH@ in ${_graft_libtorch}")
  endif()
else()
  if(NOT _graft_libtorch_version)
    set(_graft_libtorch_version "no LibTorch with lib/ and include/")
  endif()
  set(graft_FOUND FALSE)
  string(CONCAT graft_NOT_FOUND_MESSAGE
    "This graft needs LibTorch @LIBTORCH@, but found ${_graft_libtorch_version} in "
    "${_graft_libtorch}. Use LibTorch @LIBTORCH@, such as the archive's own "
    "(-Dgraft_LIBTORCH=${_graft_prefix}/libtorch), or build graft with yours.")
endif()
unset(_graft_prefix)
unset(_graft_libtorch)
unset(_graft_libtorch_version)
