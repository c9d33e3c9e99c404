load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//runtime/tuned:__subpackages__"])

# The kernels that memory bounds, for tensors of any rank and layout.
graft_cc_library(
    name = "simd",
    srcs = [
        "copy.cc",
        "gather.cc",
        "mixed.cc",
        "pointwise.cc",
        "pooling.cc",
        "range.cc",
        "resize.cc",
        "rotary.cc",
    ],
    hdrs = [
        "copy.h",
        "format.h",
        "gather.h",
        "mixed.h",
        "pointwise.h",
        "pooling.h",
        "range.h",
        "resize.h",
        "rotary.h",
    ],
    copts = ["-O2"],
    deps = [
        "//runtime/kernels:parallel",
        "//runtime/kernels:steps",
        "//runtime/kernels:vectors",
        "//runtime/tuned/dataflow:arithmetic",
        "//runtime/tuned/dataflow:geometry",
        "//third_party:highway",
    ],
)
