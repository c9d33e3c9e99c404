load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//:project"])

# Kernels are optimized in every build: their helpers must be inlined.
_OPTIMIZED = ["-O2"]

# Highway, compiled for AVX-512, AVX2 and each architecture's baseline.
cc_library(
    name = "simd_targets",
    defines = [
        "HWY_DISABLED_TARGETS='(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))'",
    ],
    deps = ["//third_party:highway"],
)

graft_cc_library(
    name = "parallel",
    srcs = [
        "parallel.cc",
        "team.cc",
    ],
    hdrs = [
        "parallel.h",
        "team.h",
    ],
    linkstatic = True,
    deps = [
        "//third_party:highway",
        "//third_party:openmp",
    ],
)

graft_cc_library(
    name = "vectors",
    hdrs = [
        "activation-inl.h",
        "dot_products-inl.h",
        "operands.h",
        "quantization-inl.h",
        "vector-inl.h",
    ],
    deps = [
        ":simd_targets",
        "//third_party:highway",
    ],
)

graft_cc_library(
    name = "dot_products",
    srcs = ["dot_products.cc"],
    hdrs = ["dot_products.h"],
    copts = _OPTIMIZED,
    deps = [
        ":simd_targets",
        "//third_party:highway",
    ],
)

# The steps that kernels are made of.
graft_cc_library(
    name = "steps",
    srcs = [
        "buffer.cc",
        "finish.cc",
        "finish-inl.h",
        "multiply.cc",
        "staging.cc",
    ],
    hdrs = [
        "buffer.h",
        "finish.h",
        "multiply.h",
        "staging.h",
    ],
    copts = _OPTIMIZED,
    deps = [
        ":parallel",
        ":vectors",
        "//third_party:highway",
    ],
)

graft_cc_library(
    name = "kernels",
    srcs = [
        "attention.cc",
        "convolution.cc",
        "cost_model.cc",
        "depthwise.cc",
        "depthwise_row.cc",
        "depthwise_row.h",
        "depthwise_slide.cc",
        "depthwise_slide.h",
        "direct.cc",
        "grouped_product.cc",
        "grouped_product.h",
        "grouped_weights.cc",
        "joint.cc",
        "layer_norm.cc",
        "matrix.cc",
        "packed_convolution.h",
        "recurrent.cc",
        "reduce.cc",
        "softmax.cc",
        "winograd.cc",
        "winograd_transforms.cc",
        "winograd_transforms.h",
    ],
    hdrs = [
        "attention.h",
        "convolution.h",
        "cost_model.h",
        "grouped_weights.h",
        "joint.h",
        "layer_norm.h",
        "matrix.h",
        "recurrent.h",
        "reduce.h",
        "softmax.h",
    ],
    copts = _OPTIMIZED,
    deps = [
        ":dot_products",
        ":parallel",
        ":steps",
        ":steps_private_headers",
        ":vectors",
        "//third_party:highway",
    ],
)

graft_cc_test(
    name = "kernels_test",
    srcs = [
        "convolution_test.cc",
        "convolution_test.h",
        "dot_products_test.cc",
        "joint_test.cc",
        "kernel_test.h",
        "products_test.cc",
        "team_test.cc",
        "transformer_test.cc",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":dot_products",
        ":kernels",
        ":parallel",
        ":simd_targets",
        ":vectors",
        "//third_party:highway",
        "//third_party:libtorch",
        "//third_party:openmp",
    ],
)
