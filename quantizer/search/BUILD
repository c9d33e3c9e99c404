load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "holdout",
    srcs = ["holdout.cc"],
    hdrs = ["holdout.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//model",
        "//model:dataset",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "search",
    srcs = [
        "noise.cc",
        "noise.h",
        "search.cc",
        "stage.cc",
        "stage.h",
        "trials.cc",
        "trials.h",
    ],
    hdrs = ["search.h"],
    implementation_deps = [
        "//ir:status",
        "//numeric_suite:random_state",
        "//quant_patterns:layer_role",
        "//quantizer:choices",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//model",
        "//model:dataset",
        "//numeric_suite:output_error",
        "//quant_patterns:pattern_table",
        "//quantizer:convert",
        "//quantizer:recipe",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "search_test",
    srcs = [
        "search_test.cc",
    ],
    # The tensors are too small to share among threads.
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":holdout",
        ":search",
        "//ir:status",
        "//model/io:testing",
        "//numeric_suite:comparison",
        "//numeric_suite/testing:models",
        "//quantizer:calibrate",
        "//quantizer:prepare",
        "//quantizer:quantize",
        "//third_party:libtorch",
    ],
)
