load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//numeric_suite:__subpackages__"])

graft_cc_library(
    name = "operators",
    srcs = ["operators.cc"],
    hdrs = ["operators.h"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//ops:groups",
        "//ops:quantization",
        "//ops:stems",
        "//quant_patterns:pattern_table",
    ],
)

graft_cc_library(
    name = "weights",
    srcs = ["weights.cc"],
    hdrs = ["weights.h"],
    deps = [
        ":operators",
        "//ir:builder",
        "//ir:dead_code",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//ops:groups",
        "//ops:quantization",
        "//ops:stems",
        "//quant_patterns:layer_role",
        "//quant_patterns:pattern_table",
        "//runtime:node_call",
        "//third_party:libtorch",
        "//weights:encoded_weight",
    ],
)

graft_cc_library(
    name = "steps",
    srcs = [
        "dataflow.cc",
        "shadow_plan.cc",
        "steps.cc",
    ],
    hdrs = [
        "dataflow.h",
        "shadow_plan.h",
        "steps.h",
    ],
    deps = [
        ":operators",
        ":weights",
        "//ir:effects",
        "//ir:graph",
        "//ops:quantization",
        "//ops:stems",
        "//quant_patterns:layer_role",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "model_pair",
    srcs = ["model_pair.cc"],
    hdrs = ["model_pair.h"],
    deps = [
        ":operators",
        ":steps",
        ":weights",
        "//freezing:freeze",
        "//ir:graph",
        "//ir:layers",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:exceptions",
        "//numeric_suite:layer",
        "//numeric_suite:observers",
        "//numeric_suite/unfusing:unfuse",
        "//ops:quantization",
        "//ops:stems",
        "//ops:weighted_layer",
        "//quant_patterns:fused_groups",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "paired_run",
    srcs = ["paired_run.cc"],
    hdrs = ["paired_run.h"],
    deps = [
        ":model_pair",
        ":steps",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:exceptions",
        "//numeric_suite:random_state",
        "//runtime:interpreter",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "pairing_test",
    srcs = ["pairing_test.cc"],
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":model_pair",
        "//numeric_suite/testing:models",
        "//third_party:libtorch",
    ],
)
