load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

conformance_test(
    name = "numeric_suite_test",
    srcs = ["steps.cc"],
    deps = [
        ":steps_proto",
        "//conformance:trial",
        "//ir:status",
        "//ir:text",
        "//model:dataset",
        "//model:model_file",
        "//numeric_suite:comparison",
        "//numeric_suite:observers",
        "//numeric_suite:shadows",
        "//quant_patterns:markers",
        "//quantizer:prepare",
        "//third_party:libtorch",
    ],
)
