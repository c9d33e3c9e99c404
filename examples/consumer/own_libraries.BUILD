# Stands for a repository's own LibTorch, Abseil and so on. Any cc_library of each will do; these
# come from a folder with include/, lib/ and bin/.

load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

exports_files(["bin/protoc"])

[
    cc_library(
        name = name,
        srcs = glob(
            ["lib/lib{}.so*".format(library) for library in libraries],
            # graft needs none of these, and conda's build of them crashes as it loads.
            exclude = ["lib/libabsl_*flags*"],
            allow_empty = True,
        ),
        hdrs = glob(["include/" + pattern for pattern in headers], allow_empty = True),
        includes = ["include"],
        linkopts = ["-pthread"],
    )
    for name, headers, libraries in [
        ("absl", ["absl/**"], ["absl_*"]),
        ("highway", ["hwy/**"], ["hwy"]),
        ("json", ["nlohmann/**"], []),
        ("libdeflate", ["libdeflate.h"], ["deflate"]),
        ("libtorch", ["ATen/**", "c10/**", "caffe2/**", "fmt/**", "torch/**"], ["torch_cpu", "c10"]),
        ("openmp", [], ["omp"]),
        ("onednn", ["oneapi/dnnl/**"], ["dnnl"]),
        ("protobuf", ["google/protobuf/**", "utf8_*.h"], ["protobuf", "utf8_validity"]),
    ]
]
