load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "commands",
    srcs = ["compare.cc"],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:model_file",
        "//model/io:atomic_file",
        "//numeric_suite:bfloat16",
        "//numeric_suite:comparison",
        "//numeric_suite:costs",
        "//numeric_suite/report",
        "//quantizer:origin",
        "//quantizer:recipe",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/eval_mode",
    ],
    alwayslink = True,
)
