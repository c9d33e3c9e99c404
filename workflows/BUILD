load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//visibility:public"])

graft_cc_library(
    name = "compare",
    srcs = ["compare.cc"],
    hdrs = ["compare.h"],
    implementation_deps = [
        ":eval_mode",
        "//ir:status",
        "//numeric_suite:bfloat16",
        "//quantizer:origin",
    ],
    deps = [
        ":progress",
        "//model",
        "//model:dataset",
        "//numeric_suite:comparison",
        "//numeric_suite:costs",
        "//numeric_suite/logged:compare_logged",
        "//quant_patterns:pattern_table",
        "//quantizer:recipe",
        "//runtime/tuned:options",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "culprit",
    srcs = ["culprit.cc"],
    hdrs = ["culprit.h"],
    implementation_deps = ["//ir:abridge"],
    deps = [
        ":progress",
        "//rewriter",
        "//runtime:agreement",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "match",
    srcs = ["match.cc"],
    hdrs = ["match.h"],
    implementation_deps = [
        "//ir:status",
        "//rewriter:rule_file",
    ],
    deps = [
        ":progress",
        "//matcher",
        "//model",
        "//rewriter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "optimize",
    srcs = ["optimize.cc"],
    hdrs = ["optimize.h"],
    implementation_deps = [
        ":eval_mode",
        "//ir:status",
    ],
    deps = [
        ":culprit",
        ":progress",
        "//freezing:freeze",
        "//model",
        "//model:declared_operators",
        "//model/torchscript:script_module",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "progress",
    hdrs = ["progress.h"],
)

graft_cc_library(
    name = "quantize",
    srcs = [
        "budget.cc",
        "budget.h",
        "quantize.cc",
        "quantize_check.cc",
        "quantize_check.h",
        "quantize_defaults.cc",
        "quantize_defaults.h",
    ],
    hdrs = ["quantize.h"],
    implementation_deps = [
        ":eval_mode",
        "//ir:status",
        "//ops:groups",
        "//ops:quantization",
        "//quant_patterns:layer_role",
        "//quantizer:calibration_call",
        "//quantizer:choices",
    ],
    deps = [
        ":progress",
        "//model",
        "//model:dataset",
        "//numeric_suite:output_error",
        "//quant_patterns:pattern_table",
        "//quantizer:calibrate",
        "//quantizer:convert",
        "//quantizer:prepare",
        "//quantizer:recipe",
        "//quantizer:statistics",
        "//quantizer/search",
        "//quantizer/search:holdout",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "quantize_settings",
    srcs = ["quantize_settings.cc"],
    hdrs = ["quantize_settings.h"],
    implementation_deps = ["//ir:status"],
    visibility = ["//:project"],
    deps = ["//quantizer:recipe"],
)

graft_cc_library(
    name = "rewrite",
    srcs = ["rewrite.cc"],
    hdrs = ["rewrite.h"],
    implementation_deps = [
        "//ir:abridge",
        "//ir:status",
    ],
    deps = [
        ":culprit",
        ":progress",
        "//matcher",
        "//model",
        "//model:declared_operators",
        "//rewriter",
        "//rewriter:rule_file",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "timeline",
    srcs = ["timeline.cc"],
    hdrs = ["timeline.h"],
    implementation_deps = ["//model/io:json"],
    deps = [
        "//runtime/tuned:plan",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "eval_mode",
    srcs = ["eval_mode.cc"],
    hdrs = ["eval_mode.h"],
    visibility = ["//:project"],
    deps = [
        "//freezing/mode:model_mode",
        "//ir:status",
        "//model",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "workflows_test",
    srcs = [
        "budget_test.cc",
        "culprit_test.cc",
        "diff_test.cc",
        "timeline_test.cc",
        "workflows_test.cc",
    ],
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":compare",
        ":culprit",
        ":optimize",
        ":quantize",
        ":quantize_settings",
        ":rewrite",
        ":timeline",
        "//ir:status",
        "//ir:text",
        "//model:dispatcher_schemas",
        "//model/io:json",
        "//model/io:testing",
        "//numeric_suite/testing:models",
        "//rewriter:rule_file",
        "//runtime:interpreter",
        "//third_party:libtorch",
        "//workflows/diff",
    ],
)
