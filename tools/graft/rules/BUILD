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
        ":match_summary",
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
        "//tools/graft/common:culprit",
        "//tools/graft/common:page_flag",
        "//workflows:match",
        "//workflows:rewrite",
        "//workflows/picture",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "match_summary",
    srcs = ["match_summary.cc"],
    hdrs = ["match_summary.h"],
    visibility = ["//:project"],
    deps = [
        ":shared",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//workflows:match",
    ],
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
