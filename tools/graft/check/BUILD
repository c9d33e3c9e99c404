load("//bazel:rules.bzl", "graft_cc_library")
load("//bazel:shell.bzl", "sh_test")

graft_cc_library(
    name = "commands",
    srcs = ["check.cc"],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        ":summary",
        "//ir:status",
        "//third_party:json",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/rules:shared",
        "//workflows/check",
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
        "//tools/graft:terminal",
        "//tools/graft/rules:shared",
        "//workflows/check",
    ],
)

sh_test(
    name = "check_test",
    srcs = ["check_test.sh"],
    data = [
        "//docs:check.md",
        "//tools/graft",
        "//workflows/check:test_rules",
    ],
    env_inherit = ["GRAFT_PREFIX"],
)
