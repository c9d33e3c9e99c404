load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//visibility:public"])

graft_cc_library(
    name = "interpreter",
    srcs = ["interpreter.cc"],
    hdrs = ["interpreter.h"],
    implementation_deps = [
        ":node_call",
        "//ir:status",
    ],
    deps = [
        "//ir:verifier",
        "//model",
        "//model:constants",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "agreement",
    srcs = [
        "agreement.cc",
        "jitter.cc",
        "jitter.h",
    ],
    hdrs = ["agreement.h"],
    implementation_deps = [
        "//ir:status",
        "//model:exceptions",
    ],
    deps = [
        ":interpreter",
        "//ir:effects",
        "//model",
        "//model:constants",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "node_call",
    srcs = [
        "builtin_kernels.h",
        "control_flow.cc",
        "node_call.cc",
        "quantized_kernels.cc",
        "scalar_kernels.cc",
    ],
    hdrs = ["node_call.h"],
    visibility = ["//:project"],
    deps = [
        "//ir:graph",
        "//ir:status",
        "//model",
        "//model:constants",
        "//model:exceptions",
        "//model:kernel_check",
        "//model:libtorch_operator",
        "//model:python_number",
        "//runtime/kernels:parallel",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "runtime_test",
    size = "small",
    srcs = [
        "agreement_test.cc",
        "interpreter_test.cc",
    ],
    deps = [
        ":agreement",
        ":interpreter",
        "//ir:core_schemas_text",
        "//ir:status",
        "//ir:text",
        "//model:constants",
        "//model:dispatcher_schemas",
        "//third_party:libtorch",
    ],
)
