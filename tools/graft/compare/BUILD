load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "commands",
    srcs = ["compare.cc"],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        ":tables",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:model_file",
        "//model/io:atomic_file",
        "//numeric_suite:comparison",
        "//numeric_suite/report",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/common:metric_flags",
        "//tools/graft/common:pattern_table_file",
        "//tools/graft/common:switched",
        "//workflows:compare",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "tables",
    srcs = ["tables.cc"],
    hdrs = ["tables.h"],
    visibility = ["//:project"],
    deps = [
        "//numeric_suite:comparison",
        "//numeric_suite/report",
        "//third_party:libtorch",
        "//tools/graft:terminal",
    ],
)
