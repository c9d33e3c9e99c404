load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//runtime/tuned:__subpackages__"])

graft_cc_library(
    name = "operators",
    srcs = ["operators.cc"],
    hdrs = ["operators.h"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//model:autocast",
    ],
)

graft_cc_library(
    name = "tensors",
    srcs = ["tensors.cc"],
    hdrs = ["tensors.h"],
    deps = ["//third_party:libtorch"],
)

graft_cc_library(
    name = "method_facts",
    srcs = [
        "method_facts.cc",
        "written_state.cc",
        "written_state.h",
    ],
    hdrs = ["method_facts.h"],
    deps = [
        ":operators",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:autocast",
        "//model:constants",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "tracer",
    srcs = [
        "call.cc",
        "call.h",
        "layers.cc",
        "layers.h",
        "recognize.cc",
        "recognize.h",
        "recognize_pointwise.cc",
        "stand_ins.cc",
        "stand_ins.h",
        "storages.cc",
        "storages.h",
        "tracer.cc",
    ],
    hdrs = ["tracer.h"],
    deps = [
        ":method_facts",
        ":operators",
        ":tensors",
        "//ir:graph",
        "//ir:status",
        "//model:constants",
        "//model:exceptions",
        "//runtime/tuned/dataflow",
        "//third_party:libtorch",
    ],
)
