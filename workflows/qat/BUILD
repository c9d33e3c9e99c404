load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "qat",
    srcs = ["qat.cc"],
    hdrs = ["qat.h"],
    implementation_deps = [
        "//ir:status",
        "//workflows:quantize",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//model",
        "//model:dataset",
        "//numeric_suite:output_error",
        "//quant_patterns:pattern_table",
        "//quantizer/qat",
        "//third_party:libtorch",
        "//workflows:progress",
    ],
)
