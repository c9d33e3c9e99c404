load("//bazel:rules.bzl", "graft_cc_binary")

graft_cc_binary(
    name = "generate",
    srcs = ["generate.cc"],
    visibility = ["//:project"],
    deps = [
        "//ir:status",
        "//model:model_file",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)
