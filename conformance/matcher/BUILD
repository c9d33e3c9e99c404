load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

conformance_test(
    name = "matcher_test",
    srcs = ["steps.cc"],
    deps = [
        ":steps_proto",
        "//ir:text",
        "//matcher",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//model/patterns:pattern_file",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)
