load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

conformance_test(
    name = "quant_patterns_test",
    srcs = ["steps.cc"],
    deps = [
        ":steps_proto",
        "//conformance:trial",
        "//ir:status",
        "//ir:text",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)
