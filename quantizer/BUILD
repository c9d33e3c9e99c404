load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_proto_library")

graft_proto_library(
    name = "recipe_proto",
    srcs = ["recipe.proto"],
    visibility = ["//visibility:public"],
)

graft_proto_library(
    name = "statistics_proto",
    srcs = ["statistics.proto"],
    visibility = ["//visibility:public"],
)

graft_cc_library(
    name = "recipe",
    srcs = ["recipe.cc"],
    hdrs = ["recipe.h"],
    implementation_deps = [
        "//ir:status",
        "//model/io:atomic_file",
        "//model/io:mapped_file",
        "//quant_patterns:text_proto",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":recipe_proto",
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
        "//ops:encoding",
    ],
)

graft_cc_library(
    name = "statistics",
    srcs = ["statistics.cc"],
    hdrs = ["statistics.h"],
    implementation_deps = [
        "//ir:status",
        "//model/io:atomic_file",
        "//model/io:mapped_file",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":observers",
        ":statistics_proto",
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
        "//ops:weighted_layer",
        "//quant_patterns:fused_groups",
        "//quant_patterns:layer_role",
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
    implementation_deps = [
        ":candidates",
        ":int8_flow",
        "//ir:status",
        "//numeric_suite/unfusing:unfuse",
        "//ops:quantization",
        "//quant_patterns:markers",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//freezing:freeze",
        "//model",
        "//numeric_suite:observers",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "calibrate",
    srcs = ["calibrate.cc"],
    hdrs = ["calibrate.h"],
    implementation_deps = [
        ":candidates",
        "//ir:status",
        "//model:exceptions",
        "//quant_patterns:markers",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":observers",
        ":statistics",
        "//model",
        "//model:constants",
        "//model:dataset",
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
        "//ops:weighted_layer",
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
        "//weights:encoded_weight",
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
        "//quant_patterns:layer_role",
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
        "//ops:quantization",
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
    implementation_deps = [
        ":candidates",
        ":emitter",
        ":idle_settings",
        ":int8_flow",
        ":origin",
        ":selection",
        ":weights",
        "//ir:status",
        "//model:exceptions",
        "//ops:stems",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":calibrate",
        ":observers",
        ":recipe",
        ":statistics",
        "//ir:dead_code",
        "//ir:effects",
        "//model",
        "//model:constants",
        "//numeric_suite:observers",
        "//quant_patterns:pattern_table",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "quantize",
    srcs = ["quantize.cc"],
    hdrs = ["quantize.h"],
    implementation_deps = ["//ir:status"],
    visibility = ["//visibility:public"],
    deps = [
        ":calibrate",
        ":convert",
        ":prepare",
        ":recipe",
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
