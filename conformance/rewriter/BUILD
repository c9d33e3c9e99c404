load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

exports_files(
    ["export_rule.py"],
    visibility = ["//rewriter:__pkg__"],
)

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

conformance_test(
    name = "rewriter_test",
    srcs = [
        "equivalence_test.cc",
        "replacements_test.cc",
        "retyping_test.cc",
        "rule_test.h",
        "shipped_rules_test.cc",
        "steps.cc",
    ],
    data = [
        "equivalences.rules",
        "//rules:all_rules",
        "//rules:testdata",
    ],
    deps = [
        ":steps_proto",
        "//conformance:trial",
        "//ir:status",
        "//ir:text",
        "//matcher:testing",
        "//model",
        "//model:constants",
        "//model:declared_operators",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//model/patterns:pattern_file",
        "//rewriter",
        "//rewriter:rule_file",
        "//runtime:agreement",
        "//third_party:libtorch",
    ],
)
