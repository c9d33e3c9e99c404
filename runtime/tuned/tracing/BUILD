load("//bazel:rules.bzl", "graft_cc_library")

package(default_visibility = ["//runtime/tuned:__subpackages__"])

graft_cc_library(
    name = "node_facts",
    srcs = ["node_facts.cc"],
    hdrs = ["node_facts.h"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//model:autocast",
        "//ops:attention",
        "//ops:batch_norm",
        "//ops:quantization",
        "//ops:weighted_layer",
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
        ":node_facts",
        ":tensors",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:autocast",
        "//model:constants",
        "//ops:batch_norm",
        "//runtime:node_call",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "call",
    srcs = [
        "call.cc",
        "storages.cc",
    ],
    hdrs = [
        "call.h",
        "storages.h",
    ],
    deps = [
        ":method_facts",
        ":tensors",
        "//ir:graph",
        "//ir:status",
        "//model:constants",
        "//ops:attention",
        "//ops:batch_norm",
        "//runtime/tuned/dataflow",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "tracer",
    srcs = [
        "call_tracer.cc",
        "stand_ins.cc",
        "trace_memory.cc",
        "tracer.cc",
    ],
    hdrs = [
        "call_tracer.h",
        "stand_ins.h",
        "trace_memory.h",
        "tracer.h",
    ],
    deps = [
        ":call",
        ":method_facts",
        ":node_facts",
        ":tensors",
        "//ir:effects",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:exceptions",
        "//ops:groups",
        "//runtime/tuned/dataflow",
        "//runtime/tuned/operators",
        "//third_party:libtorch",
    ],
)
