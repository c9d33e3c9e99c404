load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "graft_cc_test")

# Links to the sources of examples/, which are workspaces of their own.
cc_library(
    name = "examples",
    testonly = True,
    textual_hdrs = [
        "backend.inc",
        "square_rule.h",
        "square_rule.inc",
    ],
    deps = [
        "//freezing:freeze",
        "//model",
        "//model:dataset",
        "//model:declared_operators",
        "//model:model_file",
        "//model:tensor_file",
        "//numeric_suite/logged:compare_logged",
        "//numeric_suite/logged:tensor_logger",
        "//numeric_suite/logged:tensor_names",
        "//rewriter",
        "//rewriter:rule_file",
        "//runtime:interpreter",
        "//third_party:libtorch",
        "//workflows/partition",
    ],
)

graft_cc_test(
    name = "shipped_rules_test",
    srcs = ["shipped_rules_test.cc"],
    data = [
        "//rewriter:normal_form.rules",
        "//rules:all_rules",
    ],
    deps = [
        ":examples",
        "//model:dispatcher_schemas",
        "//model/patterns:pattern_file",
        "//third_party:libtorch",
        "//workflows/check",
    ],
)
