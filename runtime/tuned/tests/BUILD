load("//bazel:rules.bzl", "graft_cc_test")

graft_cc_test(
    name = "engine_test",
    srcs = [
        "engine_test.cc",
        "file_pages_test.cc",
        "int8_test.cc",
        "operators_test.cc",
        "precision_test.cc",
        "random_graph_test.cc",
        "sweep_test.cc",
        "testing.cc",
        "testing.h",
        "threads_test.cc",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//ir:status",
        "//ir:text",
        "//model",
        "//model:constants",
        "//model:dispatcher_schemas",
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
