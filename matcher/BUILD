load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "matcher",
    srcs = [
        "calls.cc",
        "calls.h",
        "match.cc",
        "matcher.cc",
        "pattern.cc",
        "pattern_plan.h",
        "predicates.cc",
        "search.cc",
        "search.h",
    ],
    hdrs = [
        "match.h",
        "matcher.h",
        "pattern.h",
        "predicates.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//ir:abridge",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//ir:text",
        "//ir:verifier",
    ],
)

graft_cc_test(
    name = "matcher_test",
    srcs = ["matcher_test.cc"],
    deps = [
        ":matcher",
        "//ir:text",
    ],
)
