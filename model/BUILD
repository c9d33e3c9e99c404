load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//visibility:public"])

graft_cc_library(
    name = "model",
    srcs = [
        "call.cc",
        "check_inputs.cc",
        "model.cc",
    ],
    hdrs = [
        "call.h",
        "model.h",
        "source.h",
    ],
    implementation_deps = [
        ":exceptions",
        ":value_copier",
        "//ir:status",
    ],
    deps = [
        ":constants",
        "//ir:effects",
        "//ir:graph",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "value_copier",
    srcs = ["value_copier.cc"],
    hdrs = ["value_copier.h"],
    visibility = ["//:project"],
    deps = [
        ":constants",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "constants",
    srcs = ["constants.cc"],
    hdrs = ["constants.h"],
    implementation_deps = [
        ":exceptions",
        "//ir:status",
    ],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "dispatcher_schemas",
    srcs = ["dispatcher_schemas.cc"],
    hdrs = ["dispatcher_schemas.h"],
    implementation_deps = [
        ":libtorch_operator",
        "//model/patterns:libtorch_trial_run",
        "//model/patterns:libtorch_weight_evaluator",
    ],
    deps = [
        "//ir:graph",
        "//rewriter:declared_schemas",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "declared_operators",
    srcs = ["declared_operators.cc"],
    hdrs = ["declared_operators.h"],
    implementation_deps = ["//ir:status"],
    deps = [
        ":dispatcher_schemas",
        ":kernel_check",
        ":model",
        "//rewriter:declared_schemas",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "kernel_check",
    srcs = ["kernel_check.cc"],
    hdrs = ["kernel_check.h"],
    deps = [
        "//ir:graph",
        "//rewriter:declared_schemas",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "model_file",
    srcs = ["model_file.cc"],
    hdrs = ["model_file.h"],
    implementation_deps = [
        ":exceptions",
        "//ir:status",
        "//model/io:mapped_file",
        "//model/pt2",
        "//model/tensors:file_kind",
        "//model/torchscript:torchscript_file",
    ],
    deps = [
        ":model",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "tensor_file",
    srcs = ["tensor_file.cc"],
    hdrs = ["tensor_file.h"],
    implementation_deps = [
        ":exceptions",
        "//ir:status",
        "//model/io:mapped_file",
        "//model/tensors",
        "//model/tensors:file_kind",
        "//model/tensors:torch_save",
    ],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "dataset",
    srcs = ["dataset.cc"],
    hdrs = ["dataset.h"],
    implementation_deps = [
        ":exceptions",
        "//ir:status",
        "//model/io:mapped_file",
        "//model/pt2",
        "//model/tensors:tensor_folder",
    ],
    deps = [
        ":constants",
        ":model",
        ":tensor_file",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "python_number",
    srcs = ["python_number.cc"],
    hdrs = ["python_number.h"],
    visibility = ["//:project"],
)

graft_cc_library(
    name = "autocast",
    srcs = ["autocast.cc"],
    hdrs = ["autocast.h"],
    visibility = ["//:project"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "exceptions",
    srcs = ["exceptions.cc"],
    hdrs = ["exceptions.h"],
    visibility = ["//:project"],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "libtorch_operator",
    srcs = ["libtorch_operator.cc"],
    hdrs = ["libtorch_operator.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:graph",
        "//third_party:libtorch",
    ],
)
