load("//bazel:rules.bzl", "UNOPTIMIZED", "graft_cc_binary", "graft_cc_library")
load("//bazel:shell.bzl", "sh_test")

package(default_visibility = ["//:project"])

graft_cc_binary(
    name = "graft",
    srcs = ["main.cc"],
    # Where the release archive has the libraries.
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    visibility = ["//visibility:public"],
    deps = [":program"],
)

graft_cc_library(
    name = "program",
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    # The argument parser is slow to compile, and runs once.
    copts = UNOPTIMIZED,
    deps = [
        ":command",
        ":invoke",
        ":terminal",
        "//third_party:cli11",
        "//tools/graft/check:commands",
        "//tools/graft/compare:commands",
        "//tools/graft/diff:commands",
        "//tools/graft/models:commands",
        "//tools/graft/partition:commands",
        "//tools/graft/qat:commands",
        "//tools/graft/quantize:commands",
        "//tools/graft/rules:commands",
    ],
)

graft_cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = ["//third_party:json"],
)

graft_cc_library(
    name = "invoke",
    srcs = [
        "file_clashes.cc",
        "file_clashes.h",
        "invoke.cc",
    ],
    hdrs = ["invoke.h"],
    linkopts = ["-ldl"],
    deps = [
        ":command",
        ":terminal",
        "//bazel:version",
        "//ir:status",
        "//model:exceptions",
        "//model/io:atomic_file",
        "//model/tensors:tensor_folder",
        "//third_party:json",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
)

sh_test(
    name = "graft_test",
    srcs = ["graft_test.sh"],
    data = [
        ":graft",
        "//:README.md",
        "//examples/digits:files",
        "//examples/generate",
        "//model/pt2:testdata/programs/named_outputs.pt2",
        "//model/pt2:testdata/programs/unsigned.pt2",
        "//runtime/tuned/tests:decoders",
    ],
)

sh_test(
    name = "debugging_test",
    srcs = ["debugging_test.sh"],
    data = [
        ":graft",
        "//docs:debugging.md",
        "//examples/debugging:files",
        "//examples/digits:files",
    ],
    env_inherit = ["GRAFT_PREFIX"],
)
