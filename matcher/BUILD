load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "matcher",
    srcs = [
        "calls.cc",
        "calls.h",
        "example.cc",
        "formula.cc",
        "formula_functions.cc",
        "formula_tree.cc",
        "formula_tree.h",
        "match.cc",
        "matcher.cc",
        "pattern.cc",
        "pattern_plan.cc",
        "pattern_plan.h",
        "predicates.cc",
        "root_index.cc",
        "root_index.h",
        "search.cc",
        "search.h",
        "search_checks.cc",
        "search_extent.cc",
        "strides.cc",
        "strides.h",
        "term.cc",
        "term.h",
    ],
    hdrs = [
        "example.h",
        "formula.h",
        "match.h",
        "matcher.h",
        "pattern.h",
        "predicates.h",
    ],
    friends = ["//:project"],
    implementation_deps = [
        ":weight_evaluator",
        "//ir:abridge",
        "//ir:lexer",
        "//ir:status",
        "//ir:trial_run",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//ir:text",
        "//ir:verifier",
    ],
)

graft_cc_library(
    name = "weight_evaluator",
    hdrs = ["weight_evaluator.h"],
    visibility = ["//:project"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//:project"],
    deps = ["//ir:testing"],
)

graft_cc_test(
    name = "matcher_test",
    srcs = [
        "flexible_test.cc",
        "matcher_test.cc",
    ],
    deps = [
        ":matcher",
        ":testing",
        "//ir:text",
    ],
)
