load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "regions",
    srcs = ["regions.cc"],
    hdrs = ["regions.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//matcher/partition",
        "//model",
        "//model:constants",
        "//third_party:libtorch",
    ],
)
