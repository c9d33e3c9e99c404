load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "backend",
    srcs = ["backend.cc"],
    deps = [
        "@graft//freezing:freeze",
        "@graft//model",
        "@graft//model:dataset",
        "@graft//model:declared_operators",
        "@graft//model:model_file",
        "@graft//model:tensor_file",
        "@graft//numeric_suite/logged:compare_logged",
        "@graft//numeric_suite/logged:tensor_logger",
        "@graft//numeric_suite/logged:tensor_names",
        "@graft//rewriter",
        "@graft//rewriter:rule_file",
        "@graft//runtime:interpreter",
        "@graft//third_party:libtorch",
        "@graft//workflows/partition",
    ],
)
