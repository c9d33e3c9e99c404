load(":rules.bzl", "graft_cc_library")

package(default_visibility = ["//:project"])

config_setting(
    name = "precompile",
    define_values = {"graft_precompile": "true"},
)

graft_cc_library(
    name = "test_main",
    testonly = True,
    srcs = ["test_main.cc"],
    deps = ["//third_party:gtest"],
)
