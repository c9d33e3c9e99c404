load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_embed", "graft_proto_library")

graft_cc_library(
    name = "operator",
    srcs = ["operator.cc"],
    hdrs = ["operator.h"],
    visibility = ["//visibility:public"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "fusion",
    srcs = ["fusion.cc"],
    hdrs = ["fusion.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":operator",
        "//ir:graph",
    ],
)

graft_cc_library(
    name = "markers",
    srcs = ["markers.cc"],
    hdrs = ["markers.h"],
    visibility = ["//:project"],
    deps = [
        ":operator",
        "//ir:graph",
    ],
)

graft_cc_library(
    name = "text_proto",
    srcs = ["text_proto.cc"],
    hdrs = ["text_proto.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:source_text",
        "//third_party:protobuf",
    ],
)

graft_proto_library(
    name = "table_proto",
    srcs = ["table.proto"],
)

graft_embed(
    name = "table_texts",
    srcs = {
        "kAten": "tables/aten.textproto",
        "kFbgemm": "tables/fbgemm.textproto",
        "kFxPatterns": "tables/fx_patterns.textproto",
        "kFxRelated": "tables/fx_related.textproto",
        "kNative": "tables/native.textproto",
        "kOnednn": "tables/onednn.textproto",
        "kQnnpack": "tables/qnnpack.textproto",
        "kX86": "tables/x86.textproto",
    },
    namespace = "graft::tables",
)

graft_cc_library(
    name = "pattern_table",
    srcs = [
        "pattern_table.cc",
        "table_loader.cc",
    ],
    hdrs = ["pattern_table.h"],
    implementation_deps = [
        ":markers",
        ":table_proto",
        ":table_texts",
        ":text_proto",
        "//ir:status",
        "//ops:weighted_layer",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":fusion",
        ":operator",
        "//ir:graph",
    ],
)

graft_cc_library(
    name = "layer_role",
    srcs = ["layer_role.cc"],
    hdrs = ["layer_role.h"],
    visibility = ["//:project"],
    deps = [
        ":pattern_table",
        "//ir:graph",
        "//ops:weighted_layer",
    ],
)

graft_cc_library(
    name = "fused_groups",
    srcs = ["fused_groups.cc"],
    hdrs = ["fused_groups.h"],
    implementation_deps = [
        ":markers",
        "//ir:status",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":pattern_table",
        "//ir:builder",
        "//ir:graph",
        "//matcher",
    ],
)

graft_cc_test(
    name = "quant_patterns_test",
    srcs = ["pattern_table_test.cc"],
    deps = [
        ":fused_groups",
        ":markers",
        ":pattern_table",
        "//ir:text",
    ],
)
