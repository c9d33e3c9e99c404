load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

exports_files(
    ["testdata/programs/state.pt2"],
    visibility = ["//tools/fuzz:__pkg__"],
)

exports_files(
    [
        "testdata/programs/named_outputs.pt2",
        "testdata/programs/unsigned.pt2",
    ],
    visibility = ["//tools/graft:__pkg__"],
)

graft_cc_library(
    name = "expression",
    srcs = [
        "expression.cc",
        "expression_parser.cc",
    ],
    hdrs = ["expression.h"],
    visibility = ["//model:__subpackages__"],
    deps = ["//model:python_number"],
)

graft_cc_library(
    name = "input_constraints",
    srcs = [
        "exported_input.cc",
        "input_constraints.cc",
    ],
    hdrs = [
        "exported_input.h",
        "input_constraints.h",
    ],
    deps = [
        ":expression",
        "//ir:abridge",
        "//ir:graph",
        "//ir:status",
        "//model:constants",
        "//model/io:file_limits",
        "//third_party:libtorch",
    ],
)

# The parts of the format that reading and writing share.
graft_cc_library(
    name = "format",
    srcs = [
        "annotations.cc",
        "guards.cc",
        "literals.cc",
        "payloads.cc",
        "tree_spec.cc",
    ],
    hdrs = [
        "annotations.h",
        "guards.h",
        "higher_order.h",
        "literals.h",
        "payloads.h",
        "remainder.h",
        "tree_spec.h",
    ],
    deps = [
        ":expression",
        ":input_constraints",
        "//ir:graph",
        "//ir:status",
        "//model:constants",
        "//model/io:bytes",
        "//model/io:json",
        "//model/io:zip_reader",
        "//model/io:zip_writer",
        "//model/tensors:raw_tensor",
        "//model/tensors:torch_save",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "graph_reader",
    srcs = [
        "graph_reader.cc",
        "value_reader.cc",
        "value_reader.h",
    ],
    hdrs = ["graph_reader.h"],
    deps = [
        ":format",
        "//ir:graph",
        "//ir:layers",
        "//ir:limits",
        "//ir:status",
        "//ir:verifier",
        "//model:constants",
        "//model:declared_operators",
        "//model:dispatcher_schemas",
        "//model/io:file_limits",
        "//model/io:json",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "graph_writer",
    srcs = [
        "graph_writer.cc",
        "lifting.cc",
        "lifting.h",
        "value_writer.cc",
        "value_writer.h",
    ],
    hdrs = ["graph_writer.h"],
    deps = [
        ":format",
        "//ir:graph",
        "//ir:limits",
        "//ir:status",
        "//ir:verifier",
        "//model",
        "//model:constants",
        "//model/io:file_limits",
        "//model/io:json",
        "//model/tensors:raw_tensor",
        "//rewriter:declared_schemas",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "pt2",
    srcs = [
        "archive_reader.cc",
        "archive_writer.cc",
        "call_structure.cc",
        "pt2_source.h",
    ],
    hdrs = ["pt2_file.h"],
    visibility = ["//:project"],
    deps = [
        ":format",
        ":graph_reader",
        ":graph_writer",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:exceptions",
        "//model/io:atomic_file",
        "//model/io:bytes",
        "//model/io:zip_reader",
        "//model/io:zip_writer",
        "//model/tensors:torch_save",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "pt2_test",
    srcs = [
        "calling_test.cc",
        "guards_test.cc",
        "reading_test.cc",
        "testing.cc",
        "testing.h",
        "writing_test.cc",
    ],
    data = ["testdata/run_in_pytorch.py"] + glob([
        "testdata/programs/*",
        "testdata/releases/*",
    ]),
    env_inherit = ["GRAFT_PREFIX"],
    deps = [
        ":expression",
        ":pt2",
        "//ir:dead_code",
        "//ir:status",
        "//ir:text",
        "//model",
        "//model:constants",
        "//model:dataset",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//model:tensor_file",
        "//model/io:json",
        "//model/io:testing",
        "//model/tensors:torch_save",
        "//runtime:interpreter",
        "//third_party:libtorch",
    ],
)
