load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "commands",
    srcs = [
        "calibrate.cc",
        "quantize.cc",
        "subject.cc",
        "subject.h",
    ],
    visibility = ["//tools/graft:__subpackages__"],
    deps = [
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:model_file",
        "//model/io:mapped_file",
        "//numeric_suite:output_error",
        "//quant_patterns:pattern_table",
        "//quantizer:calibrate",
        "//quantizer:convert",
        "//quantizer:prepare",
        "//quantizer:recipe",
        "//quantizer:statistics",
        "//quantizer/search",
        "//quantizer/search:holdout",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
    ],
    alwayslink = True,
)

graft_cc_test(
    name = "quantize_test",
    srcs = ["quantize_test.cc"],
    data = [
        "//examples/digits:files",
        "//tools/graft",
    ],
    deps = [
        "//model:dataset",
        "//model:model_file",
        "//model:tensor_file",
        "//model/io:mapped_file",
        "//model/io:testing",
        "//runtime/tuned:engine",
        "//third_party:json",
        "//third_party:libtorch",
    ],
)
