load("//bazel:rules.bzl", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = [
        "//conformance:corpus_proto",
        "//conformance/freezing:steps_proto",
    ],
)

conformance_test(
    name = "onednn_test",
    srcs = ["steps.cc"],
    deps = [
        ":steps_proto",
        "//conformance:trial",
        "//conformance/freezing:steps",
        "//ir:status",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)
