load("//bazel:rules.bzl", "graft_cc_library", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    visibility = ["//conformance:__subpackages__"],
    deps = ["//conformance:corpus_proto"],
)

graft_cc_library(
    name = "steps",
    testonly = True,
    srcs = ["steps.cc"],
    hdrs = ["steps.h"],
    visibility = ["//conformance:__subpackages__"],
    deps = [
        ":steps_proto",
        "//conformance:corpus",
        "//conformance:trial",
        "//freezing:freeze",
        "//freezing:frozen_passes",
        "//ir:status",
        "//model:constants",
        "//third_party:libtorch",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "random_network",
    testonly = True,
    srcs = ["random_network.cc"],
    hdrs = ["random_network.h"],
    deps = [
        "//ir:builder",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//third_party:libtorch",
    ],
)

conformance_test(
    name = "freezing_test",
    srcs = [
        "conditions_test.cc",
        "cudnn_on_cpu.cc",
        "differential_test.cc",
        "every_pass_test.cc",
    ],
    visibility = ["//runtime/tuned/tests:__pkg__"],
    deps = [
        ":random_network",
        ":steps",
        "//conformance:corpus",
        "//conformance:trial",
        "//freezing:freeze",
        "//freezing:frozen_passes",
        "//ir:status",
        "//ir:text",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)
