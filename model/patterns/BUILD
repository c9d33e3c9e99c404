load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "pattern_file",
    srcs = ["pattern_file.cc"],
    hdrs = ["pattern_file.h"],
    implementation_deps = [
        "//ir:abridge",
        "//ir:status",
        "//model/io:mapped_file",
        "//model/pt2",
        "//model/tensors:file_kind",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:dead_code",
        "//ir:text",
        "//matcher",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//rewriter",
        "//rewriter:rule_file",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "libtorch_trial_run",
    srcs = ["libtorch_trial_run.cc"],
    hdrs = ["libtorch_trial_run.h"],
    visibility = ["//model:__pkg__"],
    deps = [
        "//ir:effects",
        "//ir:status",
        "//ir:text",
        "//ir:trial_run",
        "//model",
        "//model:autocast",
        "//model:constants",
        "//model:exceptions",
        "//model:libtorch_operator",
        "//model/pt2:expression",
        "//rewriter:declared_schemas",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "libtorch_weight_evaluator",
    srcs = ["libtorch_weight_evaluator.cc"],
    hdrs = ["libtorch_weight_evaluator.h"],
    visibility = ["//model:__pkg__"],
    deps = [
        "//ir:status",
        "//matcher:weight_evaluator",
        "//model:autocast",
        "//model:constants",
        "//model:exceptions",
        "//model:kernel_check",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)
