load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "rewriter",
    srcs = [
        "draft.h",
        "graph_replacement.cc",
        "lineage.cc",
        "lineage.h",
        "patience.cc",
        "patience.h",
        "placement.cc",
        "placement.h",
        "retyping.cc",
        "retyping.h",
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
        "//ir:abridge",
        "//ir:builder",
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
        "//ir:limits",
        "//ir:status",
        "//ir:trial_run",
        "//ir:verifier",
        "//matcher",
    ],
)

graft_cc_library(
    name = "declared_schemas",
    srcs = ["declared_schemas.cc"],
    hdrs = ["declared_schemas.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:abridge",
        "//ir:graph",
        "//ir:status",
        "//ir:text",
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
    srcs = glob([
        "mode*.cc",
        "mode_*.h",
    ]),
    hdrs = ["mode.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":rewriter",
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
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
