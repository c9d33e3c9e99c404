load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_embed", "graft_proto_library")

package(default_visibility = ["//visibility:public"])

graft_cc_library(
    name = "graph",
    srcs = [
        "argument.cc",
        "core_schemas.cc",
        "graph.cc",
        "graph_impl.cc",
        "graph_impl.h",
        "node.cc",
        "schema.cc",
        "signature.cc",
        "signature.h",
        "traits.cc",
        "type.cc",
    ],
    hdrs = [
        "argument.h",
        "graph.h",
        "node.h",
        "schema.h",
        "traits.h",
        "type.h",
    ],
    friends = ["//:project"],
    implementation_deps = [
        ":core_schemas_text",
        ":lexer",
        ":status",
        ":traits_text",
    ],
)

graft_embed(
    name = "core_schemas_text",
    srcs = {"kCoreSchemasText": "core_schemas.txt"},
    namespace = "graft",
    visibility = ["//:project"],
)

graft_embed(
    name = "traits_text",
    srcs = {"kTraitsText": "traits.txt"},
    namespace = "graft",
    visibility = ["//visibility:private"],
)

graft_cc_library(
    name = "builder",
    srcs = ["builder.cc"],
    hdrs = ["builder.h"],
    implementation_deps = [":status"],
    deps = [":graph"],
)

graft_cc_library(
    name = "effects",
    srcs = [
        "effects.cc",
        "node_effects.cc",
    ],
    hdrs = ["effects.h"],
    deps = [":graph"],
)

graft_cc_library(
    name = "dead_code",
    srcs = ["dead_code.cc"],
    hdrs = ["dead_code.h"],
    deps = [
        ":effects",
        ":graph",
    ],
)

graft_cc_library(
    name = "layers",
    srcs = ["layers.cc"],
    hdrs = ["layers.h"],
    deps = [":graph"],
)

graft_cc_library(
    name = "result_layers",
    srcs = ["result_layers.cc"],
    hdrs = ["result_layers.h"],
    visibility = ["//:project"],
    deps = [":graph"],
)

graft_cc_library(
    name = "verifier",
    srcs = [
        "type_verifier.cc",
        "verifier.cc",
    ],
    hdrs = ["verifier.h"],
    implementation_deps = [
        ":abridge",
        ":graph_private_headers",
        ":status",
        ":trial_run",
    ],
    deps = [":graph"],
)

graft_cc_library(
    name = "text",
    srcs = [
        "parser.cc",
        "printer.cc",
    ],
    hdrs = ["text.h"],
    implementation_deps = [
        ":graph_private_headers",
        ":lexer",
        ":status",
        ":type_parser",
    ],
    deps = [
        ":graph",
        ":verifier",
    ],
)

graft_cc_library(
    name = "proto",
    srcs = ["proto.cc"],
    hdrs = ["proto.h"],
    implementation_deps = [
        ":abridge",
        ":status",
        ":type_parser",
    ],
    deps = [
        ":graph",
        ":graph_proto",
        ":verifier",
    ],
)

graft_proto_library(
    name = "graph_proto",
    srcs = ["graph.proto"],
)

graft_cc_library(
    name = "type_parser",
    srcs = ["type_parser.cc"],
    hdrs = ["type_parser.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":graph",
        ":lexer",
        ":status",
    ],
)

graft_cc_library(
    name = "lexer",
    srcs = ["lexer.cc"],
    hdrs = ["lexer.h"],
    visibility = ["//:project"],
    deps = [
        ":abridge",
        ":source_text",
    ],
)

graft_cc_library(
    name = "abridge",
    srcs = ["abridge.cc"],
    hdrs = ["abridge.h"],
    visibility = ["//:project"],
)

graft_cc_library(
    name = "source_text",
    hdrs = ["source_text.h"],
    visibility = ["//:project"],
)

graft_cc_library(
    name = "limits",
    hdrs = ["limits.h"],
    visibility = ["//:project"],
)

graft_cc_library(
    name = "trial_run",
    hdrs = ["trial_run.h"],
    visibility = ["//:project"],
    deps = [":graph"],
)

graft_cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    visibility = ["//:project"],
)

graft_cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//:project"],
    deps = ["//third_party:gtest"],
)

graft_cc_test(
    name = "ir_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":builder",
        ":dead_code",
        ":effects",
        ":graph",
        ":layers",
        ":proto",
        ":text",
        ":verifier",
    ],
)
