load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_embed")

graft_cc_library(
    name = "rewriter",
    srcs = [
        "blueprint.cc",
        "blueprint.h",
        "draft.h",
        "folder.cc",
        "folder.h",
        "graph_replacement.cc",
        "lineage.cc",
        "lineage.h",
        "literal_carrier.cc",
        "literal_carrier.h",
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
        "rewrite_log.h",
        "rewriter.h",
        "rule.h",
    ],
    implementation_deps = [
        "//ir:abridge",
        "//ir:limits",
        "//ir:result_layers",
        "//ir:status",
        "//ir:trial_run",
        "//matcher:matcher_private_headers",
        "//matcher:weight_evaluator",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:builder",
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
        "//ir:verifier",
        "//matcher",
    ],
)

graft_cc_library(
    name = "declared_schemas",
    srcs = ["declared_schemas.cc"],
    hdrs = ["declared_schemas.h"],
    implementation_deps = [
        "//ir:abridge",
        "//ir:status",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:graph",
        "//ir:text",
    ],
)

exports_files(
    ["normal_form.rules"],
    visibility = ["//:project"],
)

graft_embed(
    name = "normal_form_text",
    srcs = {"kNormalFormText": "normal_form.rules"},
    namespace = "graft",
)

# A rule file may ask for the normal form, which is itself a rule file.
graft_cc_library(
    name = "rule_file",
    srcs = [
        "normal_form.cc",
        "rule_file.cc",
    ],
    hdrs = [
        "normal_form.h",
        "rule_file.h",
    ],
    implementation_deps = [
        ":normal_form_text",
        "//ir:abridge",
        "//ir:lexer",
        "//ir:status",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":declared_schemas",
        ":rewriter",
        "//ir:graph",
        "//ir:text",
        "//matcher",
    ],
)

graft_cc_library(
    name = "mode",
    srcs = glob([
        "mode*.cc",
        "mode_*.h",
    ]),
    hdrs = ["mode.h"],
    friends = ["//:project"],
    implementation_deps = ["//ir:status"],
    visibility = ["//visibility:public"],
    deps = [
        ":rewriter",
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
    ],
)

graft_cc_test(
    name = "rewriter_test",
    srcs = [
        "documented_test.cc",
        "rewriter_test.cc",
        "rule_file_test.cc",
    ],
    data = [
        "documented_test.cc",
        "//conformance/rewriter:export_rule.py",
        "//docs:matcher.md",
        "//docs:rules.md",
    ],
    deps = [
        ":declared_schemas",
        ":rewriter",
        ":rule_file",
        "//ir:lexer",
        "//ir:status",
        "//ir:text",
        "//matcher:testing",
    ],
)
