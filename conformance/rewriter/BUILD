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
        "retyping_test.cc",
        "steps.cc",
    ],
    data = ["equivalences.rules"],
    deps = [
        ":steps_proto",
        "//ir:text",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//model/patterns:pattern_file",
        "//rewriter",
        "//runtime:agreement",
        "//third_party:libtorch",
    ],
)
