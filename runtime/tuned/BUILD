load("//bazel:rules.bzl", "graft_cc_library")

graft_cc_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    implementation_deps = ["//runtime/kernels:dot_products"],
    visibility = ["//visibility:public"],
)

graft_cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    visibility = ["//visibility:public"],
)

graft_cc_library(
    name = "engine",
    srcs = [
        "engine.cc",
        "engine_core.cc",
        "engine_core.h",
        "execution.cc",
        "execution.h",
        "plan_cache.cc",
        "plan_cache.h",
        "recorder.cc",
        "recorder.h",
        "session.cc",
        "zero_pages.cc",
        "zero_pages.h",
    ],
    hdrs = [
        "engine.h",
        "session.h",
    ],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
        "//model:value_copier",
        "//runtime:node_call",
        "//runtime/kernels:parallel",
        "//runtime/tuned/dataflow:passes",
        "//runtime/tuned/lowering:file_pages",
        "//runtime/tuned/lowering:lower",
        "//runtime/tuned/lowering:precision",
        "//runtime/tuned/lowering:program",
        "//runtime/tuned/lowering:weight_cache",
        "//runtime/tuned/operators",
        "//runtime/tuned/tracing:method_facts",
        "//runtime/tuned/tracing:node_facts",
        "//runtime/tuned/tracing:tensors",
        "//runtime/tuned/tracing:tracer",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":options",
        ":plan",
        "//model",
        "//model:constants",
        "//third_party:libtorch",
    ],
)
