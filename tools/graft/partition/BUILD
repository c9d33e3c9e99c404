load("//bazel:rules.bzl", "graft_cc_library")
load("//bazel:shell.bzl", "sh_test")

graft_cc_library(
    name = "commands",
    srcs = ["partition.cc"],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        ":shared",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:model_file",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/common:page_flag",
        "//workflows/partition",
        "//workflows/picture",
    ],
    alwayslink = True,
)

graft_cc_library(
    name = "shared",
    srcs = [
        "summary.cc",
        "support.cc",
    ],
    hdrs = [
        "summary.h",
        "support.h",
    ],
    visibility = ["//:project"],
    deps = [
        "//ir:status",
        "//model/io:mapped_file",
        "//model/regions",
        "//quant_patterns:pattern_table",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
    ],
)

sh_test(
    name = "partition_test",
    srcs = ["partition_test.sh"],
    data = [
        "be_the_device.py",
        "//docs:partition.md",
        "//examples/digits:files",
        "//tools/graft",
    ],
    env_inherit = ["GRAFT_PREFIX"],
)
