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
    srcs = ["steps.cc"],
    deps = [
        ":steps_proto",
        "//freezing/mode:model_mode",
        "//model:constants",
        "//model:model_file",
        "//model/torchscript:script_module",
        "//runtime:interpreter",
        "//third_party:torchscript",
    ],
)
