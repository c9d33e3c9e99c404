load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "groups",
    srcs = ["groups.cc"],
    hdrs = ["groups.h"],
    implementation_deps = [
        "//ir:status",
        "//ops:groups",
        "//ops:quantization",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//matcher/partition",
        "//quant_patterns:fused_groups",
        "//quant_patterns:pattern_table",
    ],
)

graft_cc_library(
    name = "partition",
    srcs = ["partition_model.cc"],
    hdrs = ["partition_model.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
        "//model/io:atomic_file",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":groups",
        "//ir:text",
        "//model",
        "//model:model_file",
        "//model/regions",
        "//quant_patterns:pattern_table",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "partition_test",
    srcs = [
        "partition_model_test.cc",
        "random_graph_test.cc",
    ],
    data = ["//examples/digits:files"],
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":partition",
        "//model:constants",
        "//model:dataset",
        "//model:model_file",
        "//model/io:testing",
        "//numeric_suite:random_state",
        "//numeric_suite/testing:models",
        "//ops:quantization",
        "//quantizer:quantize",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)
