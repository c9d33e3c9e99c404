load("//bazel:rules.bzl", "graft_cc_library")
load("//bazel:shell.bzl", "sh_test")

graft_cc_library(
    name = "commands",
    srcs = ["qat.cc"],
    visibility = ["//tools/graft:__pkg__"],
    deps = [
        "//ir:status",
        "//model:model_file",
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//tools/graft/common:pattern_table_file",
        "//workflows/qat",
    ],
    alwayslink = True,
)

sh_test(
    name = "qat_test",
    srcs = ["qat_test.sh"],
    data = [
        "qat_test.py",
        "//examples/digits:files",
        "//examples/digits:scripts",
        "//tools:fixtures.py",
        "//tools/benchmarks:qat_digits.py",
        "//tools/graft",
    ] + glob(
        ["testdata/*"],
        exclude = ["testdata/*.py"],
    ),
    env_inherit = ["GRAFT_PREFIX"],
)
