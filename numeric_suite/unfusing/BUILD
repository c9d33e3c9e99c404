load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "unfuse",
    srcs = [
        "fast_paths.cc",
        "fast_paths.h",
        "fused_calls.cc",
        "fused_calls.h",
        "unfuse.cc",
    ],
    hdrs = ["unfuse.h"],
    visibility = ["//:project"],
    deps = [
        "//freezing:frozen_passes",
        "//ir:builder",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//third_party:libtorch",
    ],
)
