load("//bazel:rules.bzl", "graft_cc_library")

PYTHON = [
    "//third_party:libtorch",
    "@graft_python//:python",
]

graft_cc_library(
    name = "values",
    srcs = ["values.cc"],
    hdrs = ["values.h"],
    deps = PYTHON + [
        "//ir:graph",
        "//model",
    ],
)

graft_cc_library(
    name = "unlocked",
    srcs = ["unlocked.cc"],
    hdrs = ["unlocked.h"],
    deps = PYTHON + [
        ":values",
        "//model:exceptions",
        "//workflows:progress",
    ],
)

graft_cc_library(
    name = "outcome",
    srcs = ["outcome.cc"],
    hdrs = ["outcome.h"],
    deps = PYTHON + [
        ":unlocked",
        ":values",
        "//model",
        "//rewriter",
        "//runtime:agreement",
        "//third_party:json",
        "//tools/graft:terminal",
    ],
)

graft_cc_library(
    name = "weight_watch",
    srcs = ["weight_watch.cc"],
    hdrs = ["weight_watch.h"],
    deps = [
        "//third_party:libdeflate",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "bindings",
    hdrs = ["bindings.h"],
    deps = ["@graft_python//:python"],
)

SHARED = PYTHON + [
    ":bindings",
    ":unlocked",
    ":values",
    "//ir:status",
    "//model",
]

graft_cc_library(
    name = "models",
    srcs = ["models.cc"],
    deps = SHARED + [
        "//ir:text",
        "//model:dataset",
        "//model:model_file",
        "//model/pt2",
    ],
)

graft_cc_library(
    name = "engines",
    srcs = [
        "engines.cc",
        "served_model.h",
        "traced_graphs.cc",
    ],
    deps = SHARED + [
        ":weight_watch",
        "//ir:effects",
        "//ir:text",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//model/pt2",
        "//runtime/tuned:engine",
        "//workflows:timeline",
    ],
)

graft_cc_library(
    name = "model_jobs",
    srcs = ["model_jobs.cc"],
    deps = SHARED + [
        ":outcome",
        "//freezing/mode:model_mode",
        "//tools/graft/common:culprit",
        "//workflows:optimize",
        "//workflows/qat",
    ],
)

graft_cc_library(
    name = "layers",
    srcs = ["layers.cc"],
    deps = SHARED + [
        "//numeric_suite:shadows",
        "//quant_patterns:fused_groups",
        "//quant_patterns:pattern_table",
        "//tools/graft/common:pattern_table_file",
        "//tools/graft/partition:shared",
    ],
)

graft_cc_library(
    name = "quantization",
    srcs = ["quantization.cc"],
    deps = SHARED + [
        ":outcome",
        "//numeric_suite/report",
        "//tools/graft/compare:tables",
        "//tools/graft/quantize:summary",
        "//workflows:compare",
        "//workflows:quantize",
        "//workflows:quantize_settings",
    ],
)

graft_cc_library(
    name = "rules",
    srcs = ["rules.cc"],
    deps = SHARED + [
        ":outcome",
        "//model/patterns:pattern_file",
        "//tools/graft/check:summary",
        "//tools/graft/common:culprit",
        "//tools/graft/rules:match_summary",
        "//workflows:match",
        "//workflows:rewrite",
        "//workflows/check",
        "//workflows/picture",
    ],
)

graft_cc_library(
    name = "pieces",
    srcs = ["pieces.cc"],
    deps = SHARED + [
        ":outcome",
        "//tools/graft/diff:summary",
        "//tools/graft/partition:shared",
        "//workflows/diff",
        "//workflows/partition",
        "//workflows/picture",
        "//workflows/reduce",
    ],
)

graft_cc_library(
    name = "module",
    srcs = ["module.cc"],
    visibility = ["//bindings/python:__pkg__"],
    deps = [
        ":bindings",
        ":engines",
        ":layers",
        ":model_jobs",
        ":models",
        ":pieces",
        ":quantization",
        ":rules",
        "//tools/graft:program",
        "@graft_python//:python",
    ],
    alwayslink = True,
)
