load("//bazel:rules.bzl", "graft_cc_library")
load("//bazel:shell.bzl", "sh_test")

graft_cc_library(
    name = "commands",
    srcs = [
        "bench.cc",
        "inspect.cc",
        "model_call.cc",
        "model_call.h",
        "optimize.cc",
        "reduce.cc",
        "result_folder.cc",
        "result_folder.h",
        "run.cc",
        "runner.cc",
        "runner.h",
    ],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        "//freezing:freeze",
        "//ir:status",
        "//ir:text",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//model:model_file",
        "//model:tensor_file",
        "//model/io:atomic_file",
        "//model/pt2",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//runtime/tuned:options",
        "//runtime/tuned:plan",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/common:culprit",
        "//tools/graft/common:switched",
        "//workflows:optimize",
        "//workflows:timeline",
        "//workflows/reduce",
    ],
    alwayslink = True,
)

sh_test(
    name = "reduce_test",
    srcs = ["reduce_test.sh"],
    data = [
        "reduce_test.py",
        "//tools/graft",
    ],
    env_inherit = ["GRAFT_PREFIX"],
)
