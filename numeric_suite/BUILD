load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//visibility:public"])

graft_cc_library(
    name = "error_metrics",
    srcs = ["error_metrics.cc"],
    hdrs = ["error_metrics.h"],
    deps = [
        "//ir:status",
        "//model:exceptions",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "random_state",
    srcs = ["random_state.cc"],
    hdrs = ["random_state.h"],
    visibility = ["//:project"],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "output_error",
    srcs = ["output_error.cc"],
    hdrs = ["output_error.h"],
    deps = [
        ":error_metrics",
        ":random_state",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:exceptions",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "distribution",
    srcs = ["distribution.cc"],
    hdrs = ["distribution.h"],
    deps = [
        "//model:exceptions",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "observers",
    srcs = ["observers.cc"],
    hdrs = ["observers.h"],
    deps = [
        "//ir:graph",
        "//quant_patterns:markers",
    ],
)

graft_cc_library(
    name = "layer",
    hdrs = ["layer.h"],
    deps = [
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "shadows",
    srcs = ["shadows.cc"],
    hdrs = ["shadows.h"],
    deps = [
        ":layer",
        "//ir:status",
        "//model",
        "//model:exceptions",
        "//numeric_suite/pairing:model_pair",
        "//numeric_suite/pairing:paired_run",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "comparison",
    srcs = ["comparison.cc"],
    hdrs = ["comparison.h"],
    deps = [
        ":distribution",
        ":error_metrics",
        ":layer",
        ":output_error",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//numeric_suite/pairing:model_pair",
        "//numeric_suite/pairing:operators",
        "//numeric_suite/pairing:paired_run",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "costs",
    srcs = ["costs.cc"],
    hdrs = ["costs.h"],
    deps = [
        ":comparison",
        "//freezing:freeze",
        "//ir:status",
        "//model",
        "//runtime/tuned:engine",
        "//runtime/tuned:plan",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "bfloat16",
    srcs = ["bfloat16.cc"],
    hdrs = ["bfloat16.h"],
    visibility = ["//:project"],
    deps = [
        ":comparison",
        ":costs",
        ":random_state",
        "//freezing:freeze",
        "//ir:builder",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//quant_patterns:pattern_table",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "numeric_suite_test",
    srcs = [
        "comparison_test.cc",
        "statistics_test.cc",
    ],
    data = glob([
        "testdata/*.pt2",
        "testdata/*.safetensors",
    ]),
    # The tensors are too small to share among threads.
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":comparison",
        ":costs",
        ":distribution",
        ":error_metrics",
        ":output_error",
        ":shadows",
        "//ir:status",
        "//model:model_file",
        "//model:tensor_file",
        "//model/io:testing",
        "//numeric_suite/testing:models",
        "//quantizer:quantize",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)
