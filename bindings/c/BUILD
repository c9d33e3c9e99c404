load("@rules_cc//cc:defs.bzl", "cc_library")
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

# LibTorch ships DLPack's header under another name. The release archive has a copy instead.
genrule(
    name = "dlpack_header",
    outs = ["dlpack_sources/dlpack/dlpack.h"],
    cmd = "echo '#include <ATen/dlpack.h>' >$@",
)

cc_library(
    name = "dlpack",
    hdrs = [":dlpack_header"],
    includes = ["dlpack_sources"],
    visibility = ["//visibility:public"],
    deps = ["//third_party:libtorch"],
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
