load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//visibility:public"])

graft_cc_library(
    name = "error_metrics",
    srcs = ["error_metrics.cc"],
    hdrs = ["error_metrics.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
    ],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "random_state",
    srcs = ["random_state.cc"],
    hdrs = ["random_state.h"],
    visibility = ["//:project"],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "metric",
    srcs = ["metric.cc"],
    hdrs = ["metric.h"],
    deps = [
        "//model",
        "//model:dataset",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "output_error",
    srcs = [
        "measure.cc",
        "measure.h",
        "output_error.cc",
        "output_roles.cc",
        "output_roles.h",
        "row_metrics.cc",
        "row_metrics.h",
    ],
    hdrs = ["output_error.h"],
    implementation_deps = [
        ":random_state",
        "//ir:status",
        "//model:exceptions",
        "//model/pt2",
        "//ops:quantization",
        "//ops:weighted_layer",
    ],
    deps = [
        ":error_metrics",
        ":metric",
        "//model",
        "//model:dataset",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "distribution",
    srcs = ["distribution.cc"],
    hdrs = ["distribution.h"],
    implementation_deps = ["//model:exceptions"],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "observers",
    srcs = ["observers.cc"],
    hdrs = ["observers.h"],
    implementation_deps = ["//quant_patterns:markers"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "layer",
    hdrs = ["layer.h"],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "shadows",
    srcs = ["shadows.cc"],
    hdrs = ["shadows.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
        "//numeric_suite/pairing:model_pair",
        "//numeric_suite/pairing:paired_run",
    ],
    deps = [
        ":layer",
        "//model",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "comparison",
    srcs = [
        "causes.cc",
        "comparison.cc",
    ],
    hdrs = ["comparison.h"],
    implementation_deps = [
        "//ir:status",
        "//numeric_suite/pairing:model_pair",
        "//numeric_suite/pairing:paired_run",
        "//ops:quantization",
    ],
    deps = [
        ":distribution",
        ":error_metrics",
        ":layer",
        ":output_error",
        "//ir:graph",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//ops:encoding",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "costs",
    srcs = ["costs.cc"],
    hdrs = ["costs.h"],
    implementation_deps = ["//ir:status"],
    deps = [
        ":comparison",
        "//freezing:freeze",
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
    implementation_deps = [":output_error_private_headers"],
    visibility = ["//:project"],
    deps = [
        ":comparison",
        ":costs",
        ":output_error",
        "//freezing:freeze",
        "//ir:builder",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//ops:weighted_layer",
        "//runtime/tuned:engine",
        "//runtime/tuned:options",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "numeric_suite_test",
    srcs = [
        "comparison_test.cc",
        "metric_test.cc",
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
        ":metric",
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
