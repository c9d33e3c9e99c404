load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    visibility = ["//:project"],
)

graft_cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//:project"],
    deps = ["//third_party:gtest"],
)
graft_cc_test(name="t", srcs=["t.cc"], deps=[":status", "//third_party:libtorch"])
