load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//visibility:private"])

graft_cc_library(
    name = "freeze",
    srcs = ["freeze.cc"],
    hdrs = ["freeze.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":frozen_passes",
        "//freezing/mode:model_mode",
        "//freezing/module:script_state",
        "//ir:effects",
        "//ir:layers",
        "//model",
        "//model/torchscript:script_module",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "frozen_passes",
    srcs = [
        "channel_steps.h",
        "constant_folding.cc",
        "constant_folding.h",
        "deferred_calls.cc",
        "deferred_calls.h",
        "fold_arithmetic.cc",
        "fold_batch_norm.cc",
        "fold_chains.cc",
        "fold_chains.h",
        "fold_cost.cc",
        "fold_cost.h",
        "frozen_passes.cc",
        "fuse_cudnn.cc",
        "linear_layout.cc",
        "linear_layout.h",
        "remove_identities.cc",
        "rules.cc",
        "rules.h",
        "weighted_layer.cc",
        "weighted_layer.h",
    ],
    hdrs = ["frozen_passes.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":guard",
        ":node_copies",
        ":ranks",
        "//ir:builder",
        "//ir:dead_code",
        "//ir:layers",
        "//ir:verifier",
        "//model",
        "//model:autocast",
        "//model:dispatcher_schemas",
        "//model/torchscript:hooks",
        "//rewriter",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "guard",
    srcs = ["guard.cc"],
    hdrs = ["guard.h"],
    deps = [
        ":node_copies",
        "//ir:builder",
        "//matcher",
    ],
)

graft_cc_library(
    name = "node_copies",
    srcs = ["node_copies.cc"],
    hdrs = ["node_copies.h"],
    deps = [
        "//ir:graph",
        "//ir:status",
    ],
)

graft_cc_library(
    name = "ranks",
    srcs = ["ranks.cc"],
    hdrs = ["ranks.h"],
    deps = ["//ir:graph"],
)
