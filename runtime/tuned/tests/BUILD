load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "testing",
    testonly = True,
    srcs = ["testing.cc"],
    hdrs = ["testing.h"],
    deps = [
        "//ir:status",
        "//ir:testing",
        "//ir:text",
        "//model",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//runtime/tuned/dataflow",
        "//third_party:gtest",
        "//third_party:libtorch",
    ],
)

filegroup(
    name = "decoders",
    testonly = True,
    srcs = glob([
        "testdata/*.pt2",
        "testdata/**/*.safetensors",
    ]),
    visibility = ["//:project"],
)

# Apart from the rest, so that little needs to be built for ThreadSanitizer.
graft_cc_test(
    name = "session_test",
    srcs = ["session_test.cc"],
    data = [":decoders"],
    linkopts = ["-pthread"],
    deps = [
        ":testing",
        "//model:constants",
        "//model:model_file",
        "//model:tensor_file",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "engine_test",
    srcs = [
        "engine_test.cc",
        "file_pages_test.cc",
        "int8_test.cc",
        "operators_test.cc",
        "precision_test.cc",
        "random_graph_test.cc",
        "scheduling_test.cc",
        "sequences_test.cc",
        "sweep_test.cc",
        "threads_test.cc",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":testing",
        "//ir:builder",
        "//ir:status",
        "//ir:text",
        "//model",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//ops:groups",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//runtime/kernels:dot_products",
        "//runtime/kernels:parallel",
        "//runtime/tuned:engine",
        "//runtime/tuned/dataflow",
        "//runtime/tuned/lowering:file_pages",
        "//runtime/tuned/lowering:onednn",
        "//third_party:highway",
        "//third_party:libtorch",
        "//third_party:openmp",
        "//weights:encoded_weight",
    ],
)

sh_test(
    name = "dynamic_threads_test",
    srcs = ["dynamic_threads_test.sh"],
    data = [
        ":engine_test",
        "//conformance/freezing:freezing_test",
    ],
)
