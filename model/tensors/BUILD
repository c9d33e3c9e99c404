load("//bazel:rules.bzl", "graft_cc_library", "graft_cc_test")

package(default_visibility = ["//:project"])

graft_cc_library(
    name = "raw_tensor",
    srcs = ["raw_tensor.cc"],
    hdrs = [
        "element_types.h",
        "raw_tensor.h",
    ],
    deps = [
        "//ir:status",
        "//model/io:bytes",
        "//model/io:file_limits",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "pickle",
    srcs = ["pickle.cc"],
    hdrs = ["pickle.h"],
    deps = [
        "//ir:status",
        "//model/io:file_limits",
    ],
)

graft_cc_library(
    name = "file_kind",
    srcs = ["file_kind.cc"],
    hdrs = ["file_kind.h"],
    deps = [
        ":pickle",
        "//ir:status",
        "//model/io:bytes",
        "//model/io:zip_reader",
    ],
)

graft_cc_library(
    name = "tensor_folder",
    srcs = ["tensor_folder.cc"],
    hdrs = ["tensor_folder.h"],
    deps = [
        ":file_kind",
        "//ir:status",
        "//model/io:mapped_file",
    ],
)

graft_cc_library(
    name = "torch_save",
    srcs = [
        "torch_save_reader.cc",
        "torch_save_writer.cc",
    ],
    hdrs = ["torch_save.h"],
    deps = [
        ":pickle",
        ":raw_tensor",
        "//ir:graph",
        "//ir:status",
        "//model/io:bytes",
        "//model/io:file_limits",
        "//model/io:zip_reader",
        "//model/io:zip_writer",
        "//third_party:libtorch",
    ],
)

graft_cc_library(
    name = "tensors",
    srcs = [
        "numpy.cc",
        "safetensors.cc",
    ],
    hdrs = [
        "numpy.h",
        "safetensors.h",
    ],
    deps = [
        ":raw_tensor",
        "//ir:status",
        "//model/io:atomic_file",
        "//model/io:bytes",
        "//model/io:json",
        "//model/io:zip_reader",
        "//third_party:libtorch",
    ],
)

graft_cc_test(
    name = "tensor_files_test",
    srcs = ["tensor_files_test.cc"],
    data = glob(["testdata/files/*"]),
    deps = [
        ":raw_tensor",
        ":torch_save",
        "//ir:text",
        "//model:dataset",
        "//model:dispatcher_schemas",
        "//model:model_file",
        "//model:tensor_file",
        "//model/io:testing",
        "//third_party:libtorch",
    ],
)
