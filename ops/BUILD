load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//:project"])

graft_cc_library(
    name = "attention",
    srcs = ["attention.cc"],
    hdrs = ["attention.h"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "batch_norm",
    srcs = ["batch_norm.cc"],
    hdrs = ["batch_norm.h"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "encoding",
    srcs = ["encoding.cc"],
    hdrs = ["encoding.h"],
    visibility = ["//visibility:public"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "quantization",
    srcs = ["quantization.cc"],
    hdrs = ["quantization.h"],
    deps = [
        ":encoding",
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
    ],
)

graft_cc_library(
    name = "groups",
    srcs = ["groups.cc"],
    hdrs = ["groups.h"],
    deps = [
        ":encoding",
        ":quantization",
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
    ],
)

graft_cc_library(
    name = "parts",
    srcs = ["parts.cc"],
    hdrs = ["parts.h"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "reshaping",
    srcs = ["reshaping.cc"],
    hdrs = ["reshaping.h"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "stems",
    srcs = ["stems.cc"],
    hdrs = ["stems.h"],
    deps = [
        ":quantization",
        "//ir:graph",
    ],
)

graft_cc_library(
    name = "weighted_layer",
    srcs = ["weighted_layer.cc"],
    hdrs = ["weighted_layer.h"],
    deps = ["//ir:graph"],
)

graft_cc_test(
    name = "ops_test",
    size = "small",
    srcs = ["ops_test.cc"],
    deps = [
        ":batch_norm",
        ":encoding",
        ":quantization",
        ":reshaping",
        ":weighted_layer",
        "//ir:text",
        "//ir:verifier",
    ],
)
