load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//freezing:__subpackages__"])

# Each of these defines members of FrozenPass, and so has no header.

graft_cc_library(
    name = "constant_folding",
    srcs = [
        "constant_folding.cc",
        "deferred_calls.cc",
        "deferred_calls.h",
        "fold_cost.cc",
        "fold_cost.h",
    ],
    deps = [
        ":node_copies",
        "//freezing:pass",
        "//ir:builder",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:autocast",
        "//model:constants",
        "//model:exceptions",
        "//ops:groups",
        "//ops:quantization",
        "//rewriter",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "fold_arithmetic",
    srcs = ["fold_arithmetic.cc"],
    deps = [
        ":channel_steps",
        ":foldable_layer",
        ":guard",
        ":rules",
        "//model:constants",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "fold_batch_norm",
    srcs = ["fold_batch_norm.cc"],
    deps = [
        ":channel_steps",
        ":foldable_layer",
        ":guard",
        ":rules",
        "//ops:batch_norm",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "fuse_cudnn",
    srcs = ["fuse_cudnn.cc"],
    deps = [
        ":foldable_layer",
        ":guard",
        ":rules",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "linear_layout",
    srcs = ["linear_layout.cc"],
    deps = [
        ":foldable_layer",
        ":rules",
        "//ir:layers",
        "//model:constants",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "raise_int8_products",
    srcs = ["raise_int8_products.cc"],
    deps = [
        ":constant_values",
        "//freezing:pass",
        "//ir:builder",
        "//ir:effects",
        "//ir:status",
        "//model:autocast",
        "//model:constants",
        "//ops:groups",
        "//ops:quantization",
        "//third_party:libtorch",
        "//weights:encoded_weight",
    ],
)

graft_cc_library(
    name = "remove_identities",
    srcs = ["remove_identities.cc"],
    deps = [
        ":rules",
        "//third_party:libtorch",
    ],
)

# What they share.

graft_cc_library(
    name = "channel_steps",
    hdrs = ["channel_steps.h"],
    deps = [":foldable_layer"],
)

graft_cc_library(
    name = "constant_values",
    srcs = ["constant_values.cc"],
    hdrs = ["constant_values.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//model",
        "//model:constants",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "fold_chains",
    srcs = ["fold_chains.cc"],
    hdrs = ["fold_chains.h"],
    deps = [
        ":channel_steps",
        ":foldable_layer",
        ":guard",
        "//freezing:pass",
        "//ir:graph",
        "//ir:layers",
        "//ir:status",
        "//ops:weighted_layer",
        "//rewriter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "foldable_layer",
    srcs = ["foldable_layer.cc"],
    hdrs = ["foldable_layer.h"],
    deps = [
        "//ir:builder",
        "//ir:effects",
        "//ir:status",
        "//model:autocast",
        "//model:constants",
        "//ops:weighted_layer",
        "//rewriter",
        "//third_party:libtorch",
        "//weights:channel_map",
    ],
)

graft_cc_library(
    name = "guard",
    srcs = ["guard.cc"],
    hdrs = ["guard.h"],
    deps = [
        ":node_copies",
        "//ir:builder",
        "//ir:status",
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
    name = "rules",
    srcs = ["rules.cc"],
    hdrs = ["rules.h"],
    deps = [
        "//freezing:pass",
        "//ir:status",
        "//model:dispatcher_schemas",
        "//model:exceptions",
        "//ops:weighted_layer",
        "//rewriter",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "passes_test",
    srcs = glob(["*_test.cc"]) + ["pass_test.h"],
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        "//freezing:freeze",
        "//ir:verifier",
        "//numeric_suite/testing:models",
        "//runtime:agreement",
        "//third_party:libtorch",
    ],
)
