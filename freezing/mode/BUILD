load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "model_mode",
    srcs = ["model_mode.cc"],
    hdrs = ["model_mode.h"],
    implementation_deps = [
        "//ir:status",
        "//rewriter:mode_private_headers",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:layers",
        "//model",
        "//model:constants",
        "//model/torchscript:script_module",
        "//rewriter:mode",
        "//third_party:torchscript",
    ],
)
