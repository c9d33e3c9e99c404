load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//visibility:private"])

graft_cc_library(
    name = "freeze",
    srcs = ["freeze.cc"],
    hdrs = ["freeze.h"],
    implementation_deps = [
        "//freezing/module:script_state",
        "//ir:status",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":frozen_passes",
        "//freezing/mode:model_mode",
        "//ir:effects",
        "//ir:layers",
        "//model",
        "//model/torchscript:script_module",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "frozen_passes",
    srcs = ["frozen_passes.cc"],
    hdrs = ["frozen_passes.h"],
    implementation_deps = [
        ":ranks",
        "//freezing/passes:constant_folding",
        "//freezing/passes:fold_arithmetic",
        "//freezing/passes:fold_batch_norm",
        "//freezing/passes:fold_chains",
        "//freezing/passes:fuse_cudnn",
        "//freezing/passes:linear_layout",
        "//freezing/passes:raise_int8_products",
        "//freezing/passes:remove_identities",
        "//ir:status",
        "//model:exceptions",
        "//model/torchscript:hooks",
        "//runtime:node_call",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":pass",
        "//ir:builder",
        "//ir:dead_code",
        "//ir:layers",
        "//ir:verifier",
        "//model",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//rewriter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "pass",
    hdrs = ["pass.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:graph",
        "//model",
        "//rewriter",
    ],
)

graft_cc_library(
    name = "ranks",
    srcs = ["ranks.cc"],
    hdrs = ["ranks.h"],
    deps = [
        "//ir:graph",
        "//ops:reshaping",
        "//ops:weighted_layer",
    ],
)

graft_cc_test(
    name = "freezing_test",
    srcs = ["freezing_test.cc"],
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":freeze",
        ":ranks",
        "//ir:status",
        "//ir:text",
        "//ir:verifier",
        "//model:dispatcher_schemas",
        "//numeric_suite/testing:models",
        "//third_party:libtorch",
    ],
)
