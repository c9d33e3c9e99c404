"""Loaded by Bazel's built-in Java toolchains, even in a C++ build."""

def bzl_library(name, srcs = [], visibility = None, **_unused):
    native.filegroup(name = name, srcs = srcs, visibility = visibility)
