load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:headers.bzl", "renamed_header")
load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

graft_cc_library(
    name = "c",
    srcs = [
        "boundary.cc",
        "boundary.h",
        "engine.cc",
        "jobs.cc",
        "model.cc",
        "model.h",
        "tensors.cc",
        "tensors.h",
    ],
    hdrs = ["graft.h"],
    implementation_deps = [
        "//bazel:version",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:exceptions",
        "//model:model_file",
        "//runtime/tuned:engine",
        "//workflows:optimize",
        "//workflows:progress",
        "//workflows:quantize",
        "//workflows:quantize_settings",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":dlpack",
        "//third_party:libtorch",
    ],
)

# DLPack's header, which LibTorch ships, under its usual name.
renamed_header(
    name = "dlpack_header",
    out = "dlpack_sources/dlpack/dlpack.h",
    header = "ATen/dlpack.h",
    library = "//third_party:libtorch",
)

cc_library(
    name = "dlpack",
    hdrs = [":dlpack_header"],
    includes = ["dlpack_sources"],
    visibility = ["//visibility:public"],
)

graft_cc_test(
    name = "c_test",
    srcs = ["c_test.cc"],
    data = ["//examples/digits:files"],
    deps = [
        ":c",
        "//ir:status",
        "//model:model_file",
        "//model/io:testing",
        "//model/torchscript:script_module",
        "//numeric_suite/testing:models",
        "//third_party:torchscript",
    ],
)
