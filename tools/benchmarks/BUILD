load("//bazel:rules.bzl", "graft_cc_binary")

exports_files(
    ["qat_digits.py"],
    visibility = ["//tools/graft/qat:__pkg__"],
)

graft_cc_binary(
    name = "fma_peak",
    srcs = ["fma_peak.cc"],
    copts = ["-O2"],
    deps = [
        "//runtime/kernels:parallel",
        "//runtime/kernels:vectors",
        "//third_party:highway",
    ],
)

graft_cc_binary(
    name = "graft_worker",
    srcs = ["graft_worker.cc"],
    deps = [
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:model_file",
        "//model:tensor_file",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
    ],
)

graft_cc_binary(
    name = "layers",
    srcs = ["layers.cc"],
    deps = [
        "//runtime/kernels",
        "//runtime/kernels:dot_products",
        "//runtime/kernels:vectors",
        "//third_party:onednn",
    ],
)

graft_cc_binary(
    name = "memory_peak",
    srcs = ["memory_peak.cc"],
    deps = [
        "//runtime/kernels:parallel",
        "//runtime/kernels:steps",
    ],
)
