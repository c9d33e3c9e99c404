load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "commands",
    srcs = [
        "inspect.cc",
        "model_call.cc",
        "model_call.h",
        "optimize.cc",
        "run.cc",
    ],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        "//freezing:freeze",
        "//ir:text",
        "//model:dataset",
        "//model:model_file",
        "//model:tensor_file",
        "//model/pt2",
        "//model/torchscript:script_module",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/eval_mode",
    ],
    alwayslink = True,
)
