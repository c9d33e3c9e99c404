load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//:project"])

graft_cc_library(
    name = "culprit",
    srcs = ["culprit.cc"],
    hdrs = ["culprit.h"],
    deps = [
        "//third_party:json",
        "//third_party:libtorch",
        "//tools/graft:command",
        "//tools/graft:terminal",
        "//workflows:culprit",
    ],
)

graft_cc_library(
    name = "metric_flags",
    srcs = ["metric_flags.cc"],
    hdrs = ["metric_flags.h"],
    deps = [
        "//numeric_suite:metric",
        "//third_party:libtorch",
        "//tools/graft:command",
    ],
)

graft_cc_library(
    name = "page_flag",
    srcs = ["page_flag.cc"],
    hdrs = ["page_flag.h"],
    deps = [
        "//ir:status",
        "//model/io:atomic_file",
        "//tools/graft:command",
        "//tools/graft:terminal",
    ],
)

graft_cc_library(
    name = "pattern_table_file",
    srcs = ["pattern_table_file.cc"],
    hdrs = ["pattern_table_file.h"],
    deps = [
        "//ir:status",
        "//model/io:mapped_file",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "switched",
    srcs = ["switched.cc"],
    hdrs = ["switched.h"],
    deps = [
        "//third_party:json",
        "//tools/graft:command",
        "//tools/graft:terminal",
    ],
)
