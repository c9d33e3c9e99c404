load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "commands",
    srcs = [
        "budget_flags.cc",
        "budget_flags.h",
        "calibrate.cc",
        "progress_log.cc",
        "progress_log.h",
        "quantize.cc",
        "subject.cc",
        "subject.h",
    ],
    visibility = ["//tools/graft:__subpackages__"],
    deps = [
        ":summary",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:model_file",
        "//model/io:atomic_file",
        "//model/io:mapped_file",
        "//quant_patterns:pattern_table",
        "//quantizer:convert",
        "//quantizer:origin",
        "//quantizer:recipe",
        "//quantizer:statistics",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/common:metric_flags",
        "//tools/graft/common:pattern_table_file",
        "//tools/graft/common:switched",
        "//workflows:progress",
        "//workflows:quantize",
        "//workflows:quantize_settings",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "summary",
    srcs = ["summary.cc"],
    hdrs = ["summary.h"],
    visibility = ["//:project"],
    deps = [
        "//numeric_suite/report",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//workflows:quantize",
    ],
)

cc_binary(
    name = "libnothing.so",
    testonly = True,
    linkshared = True,
)

graft_cc_test(
    name = "quantize_test",
    srcs = [
        "budget_test.cc",
        "command_test.h",
        "models_test.cc",
        "quantize_test.cc",
    ],
    data = [
        ":libnothing.so",
        "//examples/digits:files",
        "//tools/graft",
    ] + glob(
        ["testdata/*"],
        exclude = ["testdata/*.py"],
    ),
    # The tensors are too small to share among threads.
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        "//model:dataset",
        "//model:model_file",
        "//model:tensor_file",
        "//model/io:mapped_file",
        "//model/io:testing",
        "//numeric_suite:output_error",
        "//numeric_suite/testing:models",
        "//quantizer:prepare",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:json",
        "//third_party:libtorch",
    ],
)
