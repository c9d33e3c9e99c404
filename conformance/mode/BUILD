load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

conformance_test(
    name = "mode_test",
    srcs = [
        "evidence_test.cc",
        "steps.cc",
    ],
    deps = [
        ":steps_proto",
        "//conformance:trial",
        "//freezing/mode:model_mode",
        "//ir:status",
        "//ir:text",
        "//model:constants",
        "//model:model_file",
        "//model/torchscript:script_module",
        "//rewriter:mode",
        "//runtime:interpreter",
        "//third_party:torchscript",
    ],
)
