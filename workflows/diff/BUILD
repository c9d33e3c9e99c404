load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "node_sets",
    srcs = ["node_sets.cc"],
    hdrs = ["node_sets.h"],
    visibility = ["//workflows:__subpackages__"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//ops:groups",
        "//ops:quantization",
    ],
)

graft_cc_library(
    name = "pairing",
    srcs = [
        "encodings.cc",
        "pairing.cc",
    ],
    hdrs = [
        "encodings.h",
        "pairing.h",
    ],
    deps = [
        ":node_sets",
        "//ir:graph",
        "//ops:groups",
        "//ops:quantization",
    ],
)

graft_cc_library(
    name = "diff",
    srcs = ["diff.cc"],
    hdrs = ["diff.h"],
    implementation_deps = [
        ":pairing",
        "//ir:abridge",
        "//ir:status",
        "//model:exceptions",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//model",
        "//third_party:libtorch",
    ],
)
