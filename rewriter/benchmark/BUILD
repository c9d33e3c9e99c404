load("//bazel:rules.bzl", "graft_cc_binary")

graft_cc_binary(
    name = "scale",
    srcs = ["scale.cc"],
    deps = [
        "//ir:builder",
        "//ir:text",
        "//matcher",
        "//rewriter",
        "//rewriter:rule_file",
        "//third_party:benchmark",
    ],
)
