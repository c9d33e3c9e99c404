load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "stepper",
    srcs = ["stepper.cc"],
    hdrs = ["stepper.h"],
    deps = [
        "//ir:effects",
        "//ir:status",
        "//model",
        "//model:constants",
        "//ops:quantization",
        "//runtime:interpreter",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "stretches",
    srcs = ["stretches.cc"],
    hdrs = ["stretches.h"],
    deps = [
        ":stepper",
        "//ir:graph",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "soft_weight",
    srcs = ["soft_weight.cc"],
    hdrs = ["soft_weight.h"],
    deps = [
        "//third_party:libtorch",
        "//weights:encoded_weight",
    ],
)

graft_cc_library(
    name = "learn",
    srcs = ["learn.cc"],
    hdrs = ["learn.h"],
    visibility = ["//quantizer:__pkg__"],
    deps = [
        ":soft_weight",
        ":stepper",
        ":stretches",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:exceptions",
        "//quantizer:calibration_call",
        "//third_party:libtorch",
        "//weights:encoded_weight",
    ],
)
