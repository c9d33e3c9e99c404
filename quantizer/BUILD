load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_proto_library")

package(default_visibility = [":__subpackages__"])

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
        "//ops:groups",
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
        ":calibration_call",
        ":candidates",
        "//ir:status",
        "//model:exceptions",
        "//numeric_suite:observers",
        "//quant_patterns:markers",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":observers",
        ":statistics",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//quant_patterns:pattern_table",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "gates",
    srcs = ["gates.cc"],
    hdrs = ["gates.h"],
    deps = [
        "//ir:graph",
        "//ops:weighted_layer",
    ],
)

graft_cc_library(
    name = "selection",
    srcs = [
        "selection.cc",
    ],
    hdrs = ["selection.h"],
    deps = [
        ":candidates",
        ":gates",
        ":recipe",
        "//ir:graph",
        "//ir:layers",
        "//ir:status",
        "//ops:weighted_layer",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "calibration_call",
    srcs = ["calibration_call.cc"],
    hdrs = ["calibration_call.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:status",
        "//model",
        "//model:dataset",
        "//model:exceptions",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "treatment",
    srcs = ["treatment.cc"],
    hdrs = ["treatment.h"],
    deps = [
        ":candidates",
        ":recipe",
        "//ops:encoding",
        "//ops:groups",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "layer_matrix",
    srcs = ["layer_matrix.cc"],
    hdrs = ["layer_matrix.h"],
    deps = [
        ":candidates",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "half_layers",
    srcs = ["half_layers.cc"],
    hdrs = ["half_layers.h"],
    deps = [
        ":candidates",
        "//ir:builder",
        "//ir:graph",
        "//ir:status",
        "//model:constants",
        "//ops:quantization",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "moments",
    srcs = ["moments.cc"],
    hdrs = ["moments.h"],
    deps = [
        ":calibration_call",
        ":candidates",
        ":layer_matrix",
        ":treatment",
        "//ir:status",
        "//model",
        "//model:dataset",
        "//quant_patterns:pattern_table",
        "//runtime:interpreter",
        "//third_party:libtorch",
        "//weights:compensation",
    ],
)

graft_cc_library(
    name = "channel_scales",
    srcs = ["channel_scales.cc"],
    hdrs = ["channel_scales.h"],
    deps = [
        ":candidates",
        ":layer_matrix",
        ":observers",
        ":recipe",
        ":statistics",
        ":treatment",
        "//ops:encoding",
        "//third_party:libtorch",
        "//weights:encoded_weight",
    ],
)

graft_cc_library(
    name = "observed_choices",
    srcs = ["observed_choices.cc"],
    hdrs = ["observed_choices.h"],
    deps = [
        ":candidates",
        ":channel_scales",
        ":gates",
        ":observers",
        ":recipe",
        ":selection",
        ":statistics",
        ":treatment",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "weights",
    srcs = ["weights.cc"],
    hdrs = ["weights.h"],
    deps = [
        ":candidates",
        ":channel_scales",
        ":layer_matrix",
        ":recipe",
        ":statistics",
        ":treatment",
        "//ir:status",
        "//third_party:libtorch",
        "//weights:compensation",
        "//weights:encoded_weight",
    ],
)

graft_cc_library(
    name = "learned_tensors",
    srcs = ["learned_tensors.cc"],
    hdrs = ["learned_tensors.h"],
    deps = [
        ":candidates",
        ":recipe",
        ":treatment",
        ":weights",
        "//model",
        "//model:dataset",
        "//quantizer/learning:learn",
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
        ":treatment",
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
        "//ops:groups",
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
        ":calibration_call",
        ":candidates",
        ":emitter",
        ":half_layers",
        ":idle_settings",
        ":int8_flow",
        ":layer_matrix",
        ":learned_tensors",
        ":moments",
        ":observed_choices",
        ":origin",
        ":selection",
        ":treatment",
        ":weights",
        "//ir:status",
        "//model:exceptions",
        "//ops:groups",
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
        "//model:dataset",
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
        "encodings_test.cc",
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
        "//numeric_suite/testing:models",
        "//ops:groups",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)
