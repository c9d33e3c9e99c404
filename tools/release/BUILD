load("@graft_public_libraries//:list.bzl", "PUBLIC_LIBRARIES")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "graft_cc_library")
load(":include_folder.bzl", "include_folder")
load(":whole_libraries.bzl", "whole_libraries")

sh_binary(
    name = "release",
    srcs = ["archive.sh"],
    data = [
        ":headers",
        ":libgraft.so",
        "//tools/graft",
    ],
)

include_folder(
    name = "headers",
    libraries = PUBLIC_LIBRARIES,
)

# The C API and the C++ API.
cc_binary(
    name = "libgraft.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,-soname,libgraft.so",
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,defs",
        # Lets :libtorch_check speak before the loader misses a function.
        "-Wl,-z,lazy",
    ],
    linkshared = True,
    deps = [":libraries"],
)

whole_libraries(
    name = "libraries",
    deps = PUBLIC_LIBRARIES + [":libtorch_check"],
)

graft_cc_library(
    name = "libtorch_check",
    srcs = ["libtorch_check.cc"],
    linkopts = ["-ldl"],
    deps = ["//third_party:libtorch"],
)
