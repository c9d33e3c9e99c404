load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test", "graft_embed")

package(default_visibility = [
    "//conformance/module_freezing:__pkg__",
    "//freezing/module:__pkg__",
])

graft_cc_library(
    name = "torchscript_file",
    srcs = ["torchscript_file.cc"],
    hdrs = ["torchscript_file.h"],
    visibility = ["//:project"],
    deps = [
        ":offers",
        ":script_source",
        "//model",
        "//model:exceptions",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "script_module",
    srcs = ["script_module.cc"],
    hdrs = ["script_module.h"],
    implementation_deps = [
        ":module_state",
        ":offers",
        ":script_source",
        ":writer",
        "//ir:status",
        "//model:exceptions",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":storage",
        "//model",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "storage",
    hdrs = ["storage.h"],
    visibility = ["//visibility:public"],
)

graft_cc_library(
    name = "script_source",
    srcs = [
        "script_archive.cc",
        "script_archive.h",
        "script_kernels.cc",
        "script_kernels.h",
        "script_source.cc",
    ],
    hdrs = ["script_source.h"],
    deps = [
        ":class_factory",
        ":hooks",
        ":jit",
        ":module_state",
        ":provenance",
        ":reader",
        ":script_effects",
        ":storage",
        ":type_table",
        ":writer",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:exceptions",
        "//model/io:atomic_file",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "reader",
    srcs = [
        "graph_reader.cc",
        "mode_notes.cc",
        "mode_notes.h",
    ],
    hdrs = ["graph_reader.h"],
    deps = [
        ":canonical_forms",
        ":class_factory",
        ":hooks",
        ":input_checks",
        ":jit",
        ":module_state",
        ":provenance",
        ":quantized_functions",
        ":script_effects",
        ":specializer",
        ":type_table",
        "//ir:effects",
        "//ir:graph",
        "//ir:layers",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//rewriter:mode",
        "//rewriter:mode_private_headers",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "writer",
    srcs = [
        "graph_writer.cc",
        "module_writer.cc",
    ],
    hdrs = [
        "graph_writer.h",
        "module_writer.h",
    ],
    deps = [
        ":canonical_forms",
        ":class_factory",
        ":hooks",
        ":input_checks",
        ":jit",
        ":module_state",
        ":provenance",
        ":quantized_functions",
        ":reader",
        ":signed_zeros",
        ":specializer",
        ":storage",
        ":type_table",
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:libtorch_operator",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "hooks",
    hdrs = ["hooks.h"],
    visibility = ["//:project"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "offers",
    srcs = ["offers.cc"],
    hdrs = ["offers.h"],
    deps = [
        ":class_factory",
        ":jit",
        ":module_state",
        ":script_effects",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "signed_zeros",
    srcs = ["signed_zeros.cc"],
    hdrs = ["signed_zeros.h"],
    deps = [
        ":jit",
        ":module_state",
        ":script_effects",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "canonical_forms",
    srcs = ["canonical_forms.cc"],
    hdrs = ["canonical_forms.h"],
    deps = ["//ir:graph"],
)

graft_cc_library(
    name = "specializer",
    srcs = ["specializer.cc"],
    hdrs = ["specializer.h"],
    deps = [
        ":class_factory",
        ":jit",
        ":module_state",
        ":provenance",
        ":quantized_functions",
        ":script_effects",
        "//ir:limits",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "script_effects",
    srcs = ["script_effects.cc"],
    hdrs = ["script_effects.h"],
    deps = [
        ":class_factory",
        ":jit",
        ":module_state",
        ":quantized_functions",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "input_checks",
    srcs = ["input_checks.cc"],
    hdrs = ["input_checks.h"],
    deps = [
        ":jit",
        ":script_effects",
        "//ir:graph",
        "//model:constants",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "provenance",
    srcs = ["provenance.cc"],
    hdrs = ["provenance.h"],
    deps = [
        ":jit",
        "//ir:graph",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "quantized_functions",
    srcs = ["quantized_functions.cc"],
    hdrs = ["quantized_functions.h"],
    deps = [
        ":jit",
        ":quantized_functions_text",
        "//third_party:torchscript",
    ],
)

graft_embed(
    name = "quantized_functions_text",
    srcs = {"kQuantizedFunctionsText": "quantized_functions.txt"},
    namespace = "graft",
)

graft_cc_library(
    name = "type_table",
    srcs = ["type_table.cc"],
    hdrs = ["type_table.h"],
    deps = [
        ":jit",
        "//ir:graph",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "class_factory",
    srcs = ["class_factory.cc"],
    hdrs = ["class_factory.h"],
    deps = [
        ":jit",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "module_state",
    srcs = ["module_state.cc"],
    hdrs = ["module_state.h"],
    deps = [
        ":jit",
        ":storage",
        "//third_party:torchscript",
    ],
)

graft_cc_library(
    name = "jit",
    hdrs = ["jit.h"],
    deps = ["//third_party:torchscript"],
)

graft_cc_test(
    name = "torchscript_test",
    srcs = ["script_module_test.cc"],
    deps = [
        ":jit",
        ":script_module",
        ":torchscript_file",
        "//ir:builder",
        "//ir:text",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//runtime:agreement",
        "//runtime:interpreter",
        "//third_party:torchscript",
    ],
)
