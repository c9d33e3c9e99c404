load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "square_rule",
    srcs = ["square_rule.cc"],
    hdrs = ["square_rule.h"],
    deps = ["@graft//rewriter"],
)

# Needs no LibTorch.
cc_binary(
    name = "rewrite_text",
    srcs = ["rewrite_text.cc"],
    deps = [
        ":square_rule",
        "@graft//ir:text",
    ],
)

cc_binary(
    name = "serve",
    srcs = ["serve.cc"],
    deps = [
        ":square_rule",
        "@graft//freezing:freeze",
        "@graft//model:model_file",
        "@graft//runtime/tuned:engine",
    ],
)
