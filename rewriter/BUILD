load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "rewriter",
    srcs = [
        "draft.h",
        "graph_replacement.cc",
        "placement.cc",
        "placement.h",
        "rewriter.cc",
        "rule.cc",
        "sharing.cc",
        "sharing.h",
        "substitution.cc",
        "substitution.h",
    ],
    hdrs = [
        "report.h",
        "rewriter.h",
        "rule.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:builder",
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
        "//ir:status",
        "//ir:verifier",
        "//matcher",
    ],
)

graft_cc_library(
    name = "rule_file",
    srcs = ["rule_file.cc"],
    hdrs = ["rule_file.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":rewriter",
        "//ir:graph",
        "//ir:lexer",
        "//ir:status",
        "//ir:text",
    ],
)

graft_cc_library(
    name = "mode",
    srcs = [
        "mode.cc",
        "mode_operators.cc",
        "mode_operators.h",
    ],
    hdrs = ["mode.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":rewriter",
        "//ir:graph",
        "//ir:status",
    ],
)

graft_cc_test(
    name = "rewriter_test",
    srcs = [
        "documented_test.cc",
        "rewriter_test.cc",
    ],
    data = [
        "documented_test.cc",
        "//conformance/rewriter:export_rule.py",
        "//docs:rules.md",
    ],
    deps = [
        ":rewriter",
        ":rule_file",
        "//ir:status",
        "//ir:text",
    ],
)
