load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "pattern_file",
    srcs = ["pattern_file.cc"],
    hdrs = ["pattern_file.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:dead_code",
        "//ir:status",
        "//ir:text",
        "//matcher",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//model/io:mapped_file",
        "//model/pt2",
        "//rewriter",
        "//rewriter:rule_file",
        "//third_party:libtorch",
    ],
)
