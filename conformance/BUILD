load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_proto_library")

package(default_visibility = ["//conformance:__subpackages__"])

graft_proto_library(
    name = "corpus_proto",
    testonly = True,
    srcs = [
        "corpus.proto",
        "golden.proto",
    ],
)

graft_cc_library(
    name = "corpus",
    testonly = True,
    srcs = ["corpus.cc"],
    hdrs = ["corpus.h"],
    deps = [
        ":corpus_proto",
        "//ir:status",
        "//model/io:mapped_file",
        "//third_party:libdeflate",
        "//third_party:protobuf",
    ],
)

graft_cc_library(
    name = "mismatch",
    testonly = True,
    hdrs = ["mismatch.h"],
)

graft_cc_library(
    name = "trial",
    testonly = True,
    srcs = [
        "datum.cc",
        "trial.cc",
    ],
    hdrs = [
        "datum.h",
        "trial.h",
    ],
    deps = [
        ":corpus",
        ":corpus_proto",
        ":mismatch",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:exceptions",
        "//runtime:agreement",
        "//third_party:gtest",
        "//third_party:libtorch",
        "//third_party:protobuf",
    ],
)

graft_cc_library(
    name = "model_steps",
    testonly = True,
    srcs = ["model_steps.cc"],
    deps = [
        ":trial",
        "//ir:status",
        "//ir:text",
        "//model:model_file",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "main",
    testonly = True,
    srcs = ["main.cc"],
    deps = [
        ":corpus",
        ":model_steps",
        ":trial",
        "//ir:status",
        "//third_party:gtest",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "runner_test",
    srcs = ["runner_test.cc"],
    deps = [
        ":corpus",
        ":model_steps",
        ":trial",
        "//ir:status",
        "//ir:text",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//model/io:mapped_file",
        "//model/io:testing",
        "//third_party:libtorch",
        "//third_party:protobuf",
    ],
)

graft_cc_test(
    name = "ledger_test",
    srcs = ["ledger_test.cc"],
    data = [
        "originals.txt",
        "//conformance/freezing:ledger",
        "//conformance/matcher:ledger",
        "//conformance/mode:ledger",
        "//conformance/module_freezing:ledger",
        "//conformance/numeric_suite:ledger",
        "//conformance/onednn:ledger",
    ],
    deps = [
        ":corpus",
        "//model/io:mapped_file",
    ],
)
