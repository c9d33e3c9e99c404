load("//bazel:rules.bzl", "UNOPTIMIZED")
load(":precompiled_header.bzl", "precompiled_header")

package(default_visibility = ["//:project"])

LEVELS = [
    "base",
    "libtorch",
    "torchscript",
]

[
    precompiled_header(
        name = name + ("_for_tests" if for_tests else ""),
        copts = UNOPTIMIZED if for_tests else [],
        lists = [list + ".txt" for list in LEVELS[:level + 1] + (["tests"] if for_tests else [])],
        deps = ["//third_party:absl"] +
               (["//third_party:libtorch"] if level else []) +
               (["//third_party:gtest"] if for_tests else []),
    )
    for level, name in enumerate(LEVELS)
    for for_tests in [
        False,
        True,
    ]
]
