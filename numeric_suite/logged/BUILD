load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//visibility:public"])

graft_cc_library(
    name = "tensor_names",
    srcs = ["tensor_names.cc"],
    hdrs = ["tensor_names.h"],
    implementation_deps = [
        "//ir:result_layers",
        "//ops:parts",
        "//ops:quantization",
    ],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "tensor_logger",
    srcs = ["tensor_logger.cc"],
    hdrs = ["tensor_logger.h"],
    implementation_deps = ["//model:exceptions"],
    deps = [
        ":tensor_names",
        "//ir:graph",
        "//model:tensor_file",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "compare_logged",
    srcs = [
        "compare_logged.cc",
        "watchers.cc",
        "watchers.h",
    ],
    hdrs = ["compare_logged.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
        "//model/tensors:tensor_folder",
        "//numeric_suite:random_state",
    ],
    deps = [
        ":tensor_names",
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//model:tensor_file",
        "//numeric_suite:comparison",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "logged_test",
    srcs = ["logged_test.cc"],
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":compare_logged",
        ":tensor_logger",
        ":tensor_names",
        "//freezing:freeze",
        "//model:model_file",
        "//model:tensor_file",
        "//model/io:testing",
        "//numeric_suite/testing:models",
        "//rewriter",
        "//rewriter:rule_file",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)
