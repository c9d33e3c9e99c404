load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

conformance_test(
    name = "module_freezing_test",
    srcs = [
        "sharing_test.cc",
        "steps.cc",
    ],
    deps = [
        ":steps_proto",
        "//conformance:corpus",
        "//conformance:trial",
        "//freezing/module:freeze_module",
        "//freezing/module:optimize_module",
        "//ir:status",
        "//ir:verifier",
        "//model:exceptions",
        "//model:model_file",
        "//model/torchscript:class_factory",
        "//model/torchscript:module_state",
        "//model/torchscript:script_effects",
        "//model/torchscript:script_module",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:torchscript",
    ],
)
