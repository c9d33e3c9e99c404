load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

conformance_test(
    name = "quantizer_test",
    srcs = ["steps.cc"],
    deps = [
        ":steps_proto",
        "//conformance:trial",
        "//ir:status",
        "//numeric_suite:output_error",
        "//quantizer:observers",
        "//quantizer:quantize",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)
