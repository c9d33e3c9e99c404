load("//bazel:rules.bzl", "graft_cc_binary", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "partition",
    srcs = [
        "dependencies.cc",
        "dependencies.h",
        "outline.cc",
        "partition.cc",
        "units.cc",
        "units.h",
    ],
    hdrs = [
        "outline.h",
        "partition.h",
    ],
    implementation_deps = ["//ir:status"],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
        "//matcher",
    ],
)

graft_cc_test(
    name = "partition_test",
    srcs = ["partition_test.cc"],
    deps = [
        ":partition",
        "//ir:builder",
        "//ir:text",
        "//ir:verifier",
    ],
)

graft_cc_binary(
    name = "benchmark",
    srcs = ["benchmark.cc"],
    deps = [
        ":partition",
        "//ir:builder",
        "//matcher",
        "//third_party:benchmark",
    ],
)
