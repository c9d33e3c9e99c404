"""The Python, and the PyTorch, that the extension module is built for.

By default both are the pinned ones. The wheel's build names others: $GRAFT_PYTHON_INCLUDE is the
folder of Python.h, and $GRAFT_TORCH that of the package `torch`.
"""

_BUILD = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "python",
    hdrs = glob(["python/**", "pybind11/**"]),
    includes = ["python", "pybind11"],
    linkopts = [{folder}, "-ltorch_python"],
)

cc_library(
    name = "libtorch",
    hdrs = glob(["libtorch/**"], allow_empty = True),
    includes = ["libtorch"],
    linkopts = ["-pthread", {folder}, "-ltorch_cpu", "-lc10"],
)
"""

def _python_impl(ctx):
    prefix = ctx.os.environ.get("GRAFT_PREFIX")
    if not prefix:
        fail("graft cannot find its libraries: build with tools/bazel, or set GRAFT_PREFIX")
    torch = ctx.os.environ.get("GRAFT_TORCH")
    ctx.symlink(ctx.os.environ.get("GRAFT_PYTHON_INCLUDE", prefix + "/include/python3.11"), "python")
    ctx.symlink(prefix + "/include/pybind11", "pybind11/pybind11")
    folder = ctx.path((torch or prefix) + "/lib")
    if torch:
        for name in ["ATen", "c10", "caffe2", "fmt", "torch"]:
            # conda-forge keeps some beside ATen, outside the package.
            own = ctx.path("{}/include/{}".format(torch, name))
            beside = ctx.path(torch + "/include/ATen").realpath.dirname.get_child(name)
            ctx.symlink(own if own.exists else beside, "libtorch/" + name)
    ctx.file("BUILD", _BUILD.format(folder = repr("'-L{}'".format(folder))))

python_repository = repository_rule(
    implementation = _python_impl,
    environ = ["GRAFT_PREFIX", "GRAFT_PYTHON_INCLUDE", "GRAFT_TORCH"],
)
