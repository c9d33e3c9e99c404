load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_proto_library")
load("//conformance:conformance.bzl", "conformance_test")

graft_proto_library(
    name = "steps_proto",
    testonly = True,
    srcs = ["steps.proto"],
    deps = ["//conformance:corpus_proto"],
)

graft_cc_library(
    name = "recorded_matches",
    testonly = True,
    srcs = ["recorded_matches.cc"],
    hdrs = ["recorded_matches.h"],
    deps = [
        ":steps_proto",
        "//conformance:corpus_proto",
        "//conformance:mismatch",
        "//ir:graph",
        "//ir:status",
        "//ir:text",
        "//matcher",
    ],
)

graft_cc_test(
    name = "text_test",
    srcs = ["text_test.cc"],
    data = glob([
        "cases/*.textproto",
        "goldens/**",
    ]),
    deps = [
        ":recorded_matches",
        "//conformance:corpus",
        "//ir:text",
    ],
)

conformance_test(
    name = "matcher_test",
    srcs = ["steps.cc"],
    deps = [
        ":recorded_matches",
        ":steps_proto",
        "//conformance:trial",
        "//ir:status",
        "//ir:text",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//model/patterns:pattern_file",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)
