load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_embed")

graft_embed(
    name = "page",
    srcs = {
        "kComparisonPage": "page.html",
        "kComparisonScript": "page.js",
        "kComparisonStyle": "page.css",
    },
    namespace = "graft",
)

graft_embed(
    name = "theme",
    srcs = {"kPageTheme": "theme.css"},
    namespace = "graft",
)

graft_cc_library(
    name = "fill_page",
    srcs = ["fill_page.cc"],
    hdrs = ["fill_page.h"],
    implementation_deps = [":theme"],
    visibility = ["//:project"],
    deps = ["//third_party:json"],
)

graft_cc_library(
    name = "report",
    srcs = [
        "diagnosis.cc",
        "fix_command.cc",
        "report.cc",
    ],
    hdrs = [
        "diagnosis.h",
        "fix_command.h",
        "report.h",
    ],
    implementation_deps = [
        ":fill_page",
        ":page",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//numeric_suite:comparison",
        "//third_party:json",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "report_test",
    srcs = [
        "report_test.cc",
    ],
    deps = [
        ":report",
        "//third_party:json",
        "//third_party:libtorch",
    ],
)
