load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "commands",
    srcs = ["diff.cc"],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        ":summary",
        "//ir:status",
        "//model:model_file",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/common:page_flag",
        "//workflows/diff",
        "//workflows/picture",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "summary",
    srcs = ["summary.cc"],
    hdrs = ["summary.h"],
    visibility = ["//:project"],
    deps = [
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//workflows/diff",
    ],
)
