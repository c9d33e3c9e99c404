load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_proto_library")

graft_proto_library(
    name = "recipe_proto",
    srcs = ["recipe.proto"],
)

graft_proto_library(
    name = "statistics_proto",
    srcs = ["statistics.proto"],
)

graft_cc_library(
    name = "recipe",
    srcs = ["recipe.cc"],
    hdrs = ["recipe.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":recipe_proto",
        "//ir:status",
        "//model/io:atomic_file",
        "//model/io:mapped_file",
        "//quant_patterns:text_proto",
        "//third_party:protobuf",
    ],
)

graft_cc_library(
    name = "observers",
    srcs = ["observers.cc"],
    hdrs = ["observers.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":recipe_proto",
        ":statistics_proto",
        "//ir:graph",
    ],
)

graft_cc_library(
    name = "statistics",
    srcs = ["statistics.cc"],
    hdrs = ["statistics.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":observers",
        ":statistics_proto",
        "//ir:status",
        "//model/io:atomic_file",
        "//model/io:mapped_file",
    ],
)

graft_cc_library(
    name = "candidates",
    srcs = ["candidates.cc"],
    hdrs = ["candidates.h"],
    deps = [
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
        "//model:autocast",
        "//model:constants",
        "//quant_patterns:fused_groups",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "int8_flow",
    srcs = ["int8_flow.cc"],
    hdrs = ["int8_flow.h"],
    deps = [
        ":candidates",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "prepare",
    srcs = ["prepare.cc"],
    hdrs = ["prepare.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":candidates",
        ":int8_flow",
        "//freezing:freeze",
        "//ir:status",
        "//model",
        "//numeric_suite:observers",
        "//numeric_suite/unfusing:unfuse",
        "//quant_patterns:markers",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "calibrate",
    srcs = ["calibrate.cc"],
    hdrs = ["calibrate.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":candidates",
        ":observers",
        ":statistics",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//model:exceptions",
        "//quant_patterns:markers",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "selection",
    srcs = [
        "gates.cc",
        "gates.h",
        "selection.cc",
    ],
    hdrs = ["selection.h"],
    deps = [
        ":candidates",
        ":recipe",
        "//ir:graph",
        "//ir:layers",
        "//ir:status",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "weights",
    srcs = ["weights.cc"],
    hdrs = ["weights.h"],
    deps = [
        ":candidates",
        ":observers",
        ":recipe",
        ":statistics",
        "//ir:status",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "idle_settings",
    srcs = ["idle_settings.cc"],
    hdrs = ["idle_settings.h"],
    deps = [
        ":candidates",
        ":recipe",
        ":selection",
        ":weights",
        "//ir:graph",
        "//ir:status",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "origin",
    srcs = ["origin.cc"],
    hdrs = ["origin.h"],
    visibility = ["//:project"],
    deps = [
        ":recipe",
        "//ir:graph",
    ],
)

graft_cc_library(
    name = "choices",
    srcs = ["choices.cc"],
    hdrs = ["choices.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:effects",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//numeric_suite:output_error",
        "//numeric_suite:random_state",
        "//quant_patterns:pattern_table",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "emitter",
    srcs = ["emitter.cc"],
    hdrs = ["emitter.h"],
    deps = [
        ":candidates",
        ":observers",
        ":weights",
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
        "//model:constants",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "convert",
    srcs = [
        "convert.cc",
        "layer_report.cc",
        "layer_report.h",
    ],
    hdrs = ["convert.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":calibrate",
        ":candidates",
        ":emitter",
        ":idle_settings",
        ":int8_flow",
        ":observers",
        ":origin",
        ":recipe",
        ":selection",
        ":statistics",
        ":weights",
        "//ir:dead_code",
        "//ir:effects",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:exceptions",
        "//numeric_suite:observers",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "quantize",
    srcs = ["quantize.cc"],
    hdrs = ["quantize.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":calibrate",
        ":convert",
        ":prepare",
        ":recipe",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "quantizer_test",
    srcs = [
        "observers_test.cc",
        "quantize_test.cc",
    ],
    deps = [
        ":calibrate",
        ":observers",
        ":prepare",
        ":quantize",
        ":recipe",
        ":statistics",
        "//ir:status",
        "//ir:text",
        "//ir:verifier",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//model/io:atomic_file",
        "//numeric_suite:output_error",
        "//runtime:agreement",
        "//third_party:libtorch",
    ],
)
