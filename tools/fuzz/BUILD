load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "targets",
    testonly = True,
    srcs = ["targets.cc"],
    hdrs = ["targets.h"],
    data = ["//model/pt2:testdata/programs/state.pt2"],
    deps = [
        "//ir:text",
        "//model:tensor_file",
        "//model/io:mapped_file",
        "//model/io:zip_format",
        "//model/io:zip_reader",
        "//model/io:zip_writer",
        "//model/pt2",
        "//model/tensors:raw_tensor",
        "//quantizer:recipe",
        "//rewriter:rule_file",
        "//third_party:libtorch",
    ],
)

# tools/fuzz/run compiles this and its dependencies again, with sanitizers.
graft_cc_library(
    name = "entry_point",
    testonly = True,
    srcs = ["entry_point.cc"],
    deps = [":targets"],
)

graft_cc_test(
    name = "targets_test",
    srcs = ["targets_test.cc"],
    data = glob(["inputs/*/*"]),
    deps = [
        ":targets",
        "//model/io:mapped_file",
    ],
)
