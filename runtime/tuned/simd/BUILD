load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//runtime/tuned:__subpackages__"])

# The kernels that memory bounds, for tensors of any rank and layout.
graft_cc_library(
    name = "simd",
    srcs = [
        "copy.cc",
        "pointwise.cc",
        "pooling.cc",
        "range.cc",
    ],
    hdrs = [
        "copy.h",
        "format.h",
        "pointwise.h",
        "pooling.h",
        "range.h",
    ],
    copts = ["-O2"],
    deps = [
        "//runtime/kernels:parallel",
        "//runtime/kernels:vectors",
        "//runtime/tuned/dataflow:arithmetic",
        "//runtime/tuned/dataflow:geometry",
        "//third_party:highway",
    ],
)
