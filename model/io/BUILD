load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//:project"])

graft_cc_library(
    name = "file_limits",
    hdrs = ["file_limits.h"],
)

graft_cc_library(
    name = "bytes",
    srcs = ["bytes.cc"],
    hdrs = ["bytes.h"],
    deps = ["//ir:status"],
)

graft_cc_library(
    name = "mapped_file",
    srcs = ["mapped_file.cc"],
    hdrs = ["mapped_file.h"],
    deps = [
        ":bytes",
        "//ir:status",
    ],
)

graft_cc_library(
    name = "atomic_file",
    srcs = ["atomic_file.cc"],
    hdrs = ["atomic_file.h"],
    deps = ["//ir:status"],
)

graft_cc_library(
    name = "zip_format",
    hdrs = ["zip_format.h"],
)

graft_cc_library(
    name = "zip_reader",
    srcs = ["zip_reader.cc"],
    hdrs = ["zip_reader.h"],
    deps = [
        ":bytes",
        ":file_limits",
        ":zip_format",
        "//ir:status",
        "//third_party:libdeflate",
    ],
)

graft_cc_library(
    name = "zip_writer",
    srcs = ["zip_writer.cc"],
    hdrs = ["zip_writer.h"],
    deps = [
        "//model:exceptions",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        ":bytes",
        ":file_limits",
        "//ir:status",
        "//third_party:json",
    ],
)

graft_cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":mapped_file",
        ":zip_reader",
        ":zip_writer",
        "//ir:testing",
    ],
)

graft_cc_test(
    name = "io_test",
    srcs = ["io_test.cc"],
    deps = [
        ":atomic_file",
        ":file_limits",
        ":json",
        ":testing",
        ":zip_format",
    ],
)
