load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//:project"])

graft_cc_library(
    name = "channel_map",
    srcs = ["channel_map.cc"],
    hdrs = ["channel_map.h"],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "compensation",
    srcs = ["compensation.cc"],
    hdrs = ["compensation.h"],
    deps = [
        "//ops:encoding",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "encoded_weight",
    srcs = [
        "encoded_weight.cc",
        "grouped_weight.cc",
        "grouped_weight.h",
    ],
    hdrs = ["encoded_weight.h"],
    deps = [
        "//ir:builder",
        "//ir:status",
        "//model:constants",
        "//ops:encoding",
        "//ops:groups",
        "//ops:quantization",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "weights_test",
    srcs = ["weights_test.cc"],
    deps = [
        ":channel_map",
        ":compensation",
        ":encoded_weight",
        "//ir:effects",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//ops:groups",
        "//third_party:libtorch",
    ],
)
