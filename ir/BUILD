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
        "type.cc",
    ],
    hdrs = [
        "argument.h",
        "graph.h",
        "node.h",
        "schema.h",
        "type.h",
    ],
    deps = [
        ":core_schemas_text",
        ":lexer",
        ":status",
    ],
)

graft_embed(
    name = "core_schemas_text",
    srcs = {"kCoreSchemasText": "core_schemas.txt"},
    namespace = "graft",
    visibility = ["//:project"],
)

graft_cc_library(
    name = "builder",
    srcs = ["builder.cc"],
    hdrs = ["builder.h"],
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
    deps = [":effects"],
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
    srcs = ["verifier.cc"],
    hdrs = ["verifier.h"],
    deps = [
        ":abridge",
        ":graph",
    ],
)

graft_cc_library(
    name = "text",
    srcs = [
        "parser.cc",
        "printer.cc",
    ],
    hdrs = ["text.h"],
    deps = [
        ":graph",
        ":lexer",
        ":type_parser",
        ":verifier",
    ],
)

graft_cc_library(
    name = "proto",
    srcs = ["proto.cc"],
    hdrs = ["proto.h"],
    deps = [
        ":abridge",
        ":graph",
        ":graph_proto",
        ":type_parser",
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
    deps = [":graph"],
)

graft_cc_library(
    name = "lexer",
    srcs = ["lexer.cc"],
    hdrs = ["lexer.h"],
    visibility = ["//:project"],
    deps = [":abridge"],
)

graft_cc_library(
    name = "abridge",
    srcs = ["abridge.cc"],
    hdrs = ["abridge.h"],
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
        ":layers",
        ":proto",
        ":text",
    ],
)
