load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "commands",
    srcs = [
        "match.cc",
        "mode.cc",
        "rewrite.cc",
    ],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        ":shared",
        "//freezing/mode:model_mode",
        "//ir:abridge",
        "//ir:status",
        "//matcher",
        "//model:dataset",
        "//model:model_file",
        "//model/patterns:pattern_file",
        "//rewriter",
        "//rewriter:rule_file",
        "//runtime:agreement",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//workflows:rewrite",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "shared",
    srcs = ["shared.cc"],
    hdrs = ["shared.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:abridge",
        "//ir:status",
        "//matcher",
        "//model/patterns:pattern_file",
        "//rewriter",
        "//third_party:json",
        "//tools/graft:command",
        "//tools/graft:terminal",
    ],
)

graft_cc_test(
    name = "commands_test",
    srcs = ["commands_test.cc"],
    deps = [
        ":commands",
        "//ir:text",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
    ],
)
