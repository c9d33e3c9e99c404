load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "eval_mode",
    srcs = ["eval_mode.cc"],
    hdrs = ["eval_mode.h"],
    visibility = ["//tools/graft:__subpackages__"],
    deps = [
        "//freezing/mode:model_mode",
        "//ir:status",
        "//model",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
    ],
)
