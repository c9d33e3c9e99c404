load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//runtime/tuned:__subpackages__"])

graft_cc_library(
    name = "program",
    srcs = [
        "journal.cc",
        "program.cc",
    ],
    hdrs = [
        "journal.h",
        "program.h",
    ],
    deps = [
        "//ir:status",
        "//runtime/kernels:parallel",
        "//runtime/tuned:plan",
        "//runtime/tuned/dataflow:geometry",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "file_pages",
    srcs = ["file_pages.cc"],
    hdrs = ["file_pages.h"],
)

graft_cc_library(
    name = "weight_cache",
    srcs = ["weight_cache.cc"],
    hdrs = ["weight_cache.h"],
    deps = [
        ":file_pages",
        "//runtime/tuned/dataflow",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "onednn",
    srcs = ["onednn.cc"],
    hdrs = ["onednn.h"],
    deps = [
        ":weight_cache",
        "//ir:status",
        "//runtime/kernels:parallel",
        "//runtime/tuned/dataflow",
        "//runtime/tuned/simd",
        "//third_party:libtorch",
        "//third_party:onednn",
    ],
)

graft_cc_library(
    name = "layer_kernel",
    srcs = ["layer_kernel.cc"],
    hdrs = ["layer_kernel.h"],
    deps = [
        ":onednn",
        ":weight_cache",
        "//runtime/kernels",
        "//runtime/kernels:dot_products",
        "//runtime/kernels:vectors",
        "//runtime/tuned:options",
        "//runtime/tuned/dataflow",
        "//runtime/tuned/simd",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "precision",
    srcs = ["precision.cc"],
    hdrs = ["precision.h"],
    deps = [
        ":layer_kernel",
        "//runtime/tuned/dataflow",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "lowering",
    srcs = [
        "lowering.cc",
        "program_builder.cc",
    ],
    hdrs = [
        "lowering.h",
        "program_builder.h",
    ],
    deps = [
        ":program",
        ":weight_cache",
        "//ir:layers",
        "//model:constants",
        "//runtime/tuned:options",
        "//runtime/tuned:plan",
        "//runtime/tuned/dataflow",
        "//runtime/tuned/simd",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "lower",
    srcs = ["lower.cc"],
    hdrs = ["lower.h"],
    deps = [
        ":lowering",
        ":program",
        ":weight_cache",
        "//model:exceptions",
        "//runtime/tuned:options",
        "//runtime/tuned/dataflow",
        "//runtime/tuned/operators",
        "//runtime/tuned/tracing:tracer",
        "//third_party:libtorch",
    ],
)
