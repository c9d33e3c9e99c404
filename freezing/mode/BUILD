load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "model_mode",
    srcs = ["model_mode.cc"],
    hdrs = ["model_mode.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:layers",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model/torchscript:script_module",
        "//rewriter:mode",
        "//third_party:torchscript",
    ],
)
