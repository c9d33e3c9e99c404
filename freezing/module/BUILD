load("//bazel:rules.bzl", "graft_cc_binary", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "optimize_module",
    srcs = ["optimize_module.cc"],
    hdrs = ["optimize_module.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
        "//model/torchscript:jit",
        "//model/torchscript:script_source",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":freeze_module",
        "//freezing:freeze",
        "//freezing:frozen_passes",
        "//model/torchscript:script_module",
        "//model/torchscript:storage",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "script_state",
    srcs = ["script_state.cc"],
    hdrs = ["script_state.h"],
    visibility = ["//:project"],
    deps = [
        ":freeze_module",
        "//model",
        "//model/torchscript:jit",
        "//model/torchscript:script_module",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "freeze_module",
    srcs = ["freeze_module.cc"],
    hdrs = ["freeze_module.h"],
    implementation_deps = [
        ":attribute_inlining",
        ":pruning",
        ":state_usage",
        "//ir:status",
        "//model:exceptions",
        "//model/torchscript:class_factory",
        "//model/torchscript:module_state",
        "//model/torchscript:script_effects",
        "//model/torchscript:specializer",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//model/torchscript:storage",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "pruning",
    srcs = ["pruning.cc"],
    hdrs = ["pruning.h"],
    deps = [
        ":attribute_inlining",
        ":state_usage",
        "//model/torchscript:class_factory",
        "//model/torchscript:module_state",
        "//model/torchscript:script_effects",
        "//model/torchscript:signed_zeros",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "attribute_inlining",
    srcs = ["attribute_inlining.cc"],
    hdrs = ["attribute_inlining.h"],
    deps = [
        ":state_usage",
        "//ir:status",
        "//model/torchscript:module_state",
        "//model/torchscript:script_effects",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "state_usage",
    srcs = ["state_usage.cc"],
    hdrs = ["state_usage.h"],
    deps = [
        "//model/torchscript:jit",
        "//model/torchscript:module_state",
        "//model/torchscript:script_effects",
        "//third_party:torchscript",
    ],
)

graft_cc_binary(
    name = "freeze_timer",
    srcs = ["freeze_timer.cc"],
    deps = [
        ":optimize_module",
        "//third_party:torchscript",
    ],
)

graft_cc_test(
    name = "module_test",
    srcs = [
        "inference_test.cc",
        "optimize_module_test.cc",
        "own_passes_test.cc",
    ],
    data = ["//tools/graft"],
    deps = [
        ":freeze_module",
        ":optimize_module",
        "//ir:builder",
        "//model/io:mapped_file",
        "//model/torchscript:class_factory",
        "//model/torchscript:script_module",
        "//third_party:torchscript",
    ],
)
