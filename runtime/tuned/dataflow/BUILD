load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//runtime/tuned:__subpackages__"])

graft_cc_library(
    name = "geometry",
    srcs = ["geometry.cc"],
    hdrs = ["geometry.h"],
)

graft_cc_library(
    name = "arithmetic",
    hdrs = ["arithmetic.h"],
    deps = ["//runtime/kernels:vectors"],
)

graft_cc_library(
    name = "dataflow",
    srcs = [
        "dataflow.cc",
    ],
    hdrs = [
        "channels.h",
        "dataflow.h",
        "usage.h",
    ],
    deps = [
        ":arithmetic",
        ":geometry",
        "//ir:graph",
        "//runtime:node_call",
        "//runtime/kernels:vectors",
        "//third_party:libtorch",
        "//weights:encoded_weight",
    ],
)

graft_cc_library(
    name = "passes",
    srcs = [
        "batch_tiles.cc",
        "fusion.cc",
        "narrowing.cc",
        "updates.cc",
    ],
    hdrs = [
        "batch_tiles.h",
        "fusion.h",
        "narrowing.h",
        "updates.h",
    ],
    deps = [
        ":dataflow",
        "//runtime/kernels:parallel",
        "//third_party:libtorch",
    ],
)
