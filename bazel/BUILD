load(":rules.bzl", "graft_cc_library", "graft_embed")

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

genrule(
    name = "version_text",
    srcs = ["//:MODULE.bazel"],
    outs = ["version.txt"],
    cmd = "sed -nE 's/^    version = \"(.*)\",/\\1/p' $< | tr -d '\\n' >$@",
)

graft_embed(
    name = "version",
    srcs = {"kVersion": ":version.txt"},
    namespace = "graft",
)
