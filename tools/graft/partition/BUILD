load("//bazel:rules.bzl", "graft_cc_library")
load("//bazel:shell.bzl", "sh_test")

graft_cc_library(
    name = "commands",
    srcs = ["partition.cc"],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:model_file",
        "//model/io:mapped_file",
        "//quant_patterns:pattern_table",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//workflows/partition",
    ],
    alwayslink = True,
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
