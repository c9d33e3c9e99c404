load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "models",
    testonly = True,
    srcs = ["models.cc"],
    hdrs = ["models.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:status",
        "//ir:text",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//model:dispatcher_schemas",
        "//third_party:libtorch",
    ],
)
