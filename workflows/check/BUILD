load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "check",
    srcs = [
        "assumptions.cc",
        "assumptions.h",
        "check.cc",
        "comparison.cc",
        "comparison.h",
        "coverage.cc",
        "coverage.h",
        "form.cc",
        "instance.cc",
        "instance.h",
        "operators.cc",
        "operators.h",
        "outcome.cc",
        "outcome.h",
        "python.cc",
        "python.h",
        "rounding.cc",
        "rounding.h",
        "runner.cc",
        "runner.h",
        "tensors.cc",
        "tensors.h",
    ],
    hdrs = [
        "check.h",
        "report.h",
    ],
    implementation_deps = [
        ":examples",
        "//ir:abridge",
        "//ir:graph_private_headers",
        "//ir:status",
        "//matcher:matcher_private_headers",
        "//model:exceptions",
        "//runtime:node_call",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:builder",
        "//ir:effects",
        "//ir:graph",
        "//ir:text",
        "//ir:verifier",
        "//matcher",
        "//model",
        "//model:constants",
        "//rewriter",
        "//runtime:interpreter",
        "//third_party:libtorch",
        "//workflows:progress",
    ],
)

# Guessing, varying and shrinking inputs, which needs no LibTorch.
graft_cc_library(
    name = "examples",
    srcs = [
        "elements.cc",
        "example.cc",
        "proposals.cc",
        "shrinking.cc",
        "variation.cc",
    ],
    hdrs = [
        "dice.h",
        "elements.h",
        "example.h",
        "form.h",
        "proposals.h",
        "shrinking.h",
        "variation.h",
    ],
    deps = [
        "//ir:graph",
        "//matcher",
    ],
)

filegroup(
    name = "test_rules",
    testonly = True,
    srcs = glob(["testdata/*.rules"]),
    visibility = ["//tools/graft/check:__pkg__"],
)

graft_cc_test(
    name = "check_test",
    srcs = ["check_test.cc"],
    data = [":test_rules"],
    deps = [
        ":check",
        "//model:dispatcher_schemas",
        "//model/patterns:pattern_file",
        "//rewriter:rule_file",
        "//third_party:libtorch",
    ],
)
