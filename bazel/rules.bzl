"""The rules that graft's BUILD files use."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":generate.bzl", "embedded_sources", "proto_sources")

_ABSL = "//third_party:absl"

# glibc refuses to fortify code that is not optimized.
UNOPTIMIZED = ["-O0", "-U_FORTIFY_SOURCE"]

def _with(deps, required):
    return deps + [dep for dep in required if dep not in deps]

def _precompiled_header(deps, testonly):
    name = "base"
    if "//third_party:torchscript" in deps:
        name = "torchscript"
    elif "//third_party:libtorch" in deps:
        name = "libtorch"
    return "//bazel/precompiled:" + name + ("_for_tests" if testonly else "")

def _if_precompiling(values):
    return select({"//bazel:precompile": values, "//conditions:default": []})

def graft_cc_library(name, srcs = [], hdrs = [], deps = [], implementation_deps = [], friends = [], copts = [], testonly = False, **kwargs):
    """A cc_library whose headers are included as "graft/<package>/<file>".

    Test code is not optimized, which halves the time to compile it. In graft's own
    build, a library without `copts` starts from the precompiled header that suits
    the third-party targets named in `deps`.

    Args:
      name: The target's name.
      srcs: Sources and private headers.
      hdrs: Public headers.
      deps: Dependencies; Abseil is always one.
      implementation_deps: Dependencies whose headers its users cannot include. A
        public target has its private ones here.
      friends: Other packages that may depend on `name`_private_headers.
      copts: Further compiler flags.
      testonly: Whether only tests may depend on it.
      **kwargs: Passed to cc_library.
    """
    private_headers = [src for src in srcs if src.endswith(".h")]
    sources = [src for src in srcs if src not in private_headers]
    flags = ["-std=c++20"] + (UNOPTIMIZED if testonly else []) + copts
    if sources and not copts:
        header = _precompiled_header(deps, testonly)
        kwargs["additional_compiler_inputs"] = _if_precompiling([header, header + ".h"])
        flags = flags + _if_precompiling(["-include", "$(location {}.h)".format(header)])
    prefix = "graft/" + native.package_name()
    if private_headers:
        # Only `hdrs` get the prefix, and these must not be among the library's own.
        cc_library(
            name = name + "_private_headers",
            hdrs = private_headers,
            include_prefix = prefix,
            tags = kwargs.get("tags", []),
            testonly = testonly,
            visibility = friends or ["//visibility:private"],
        )
        implementation_deps = implementation_deps + [name + "_private_headers"]
    cc_library(
        name = name,
        srcs = sources,
        hdrs = hdrs,
        implementation_deps = implementation_deps,
        copts = flags,
        include_prefix = prefix,
        testonly = testonly,
        deps = _with(deps, [_ABSL]),
        **kwargs
    )

def _program(rule, name, srcs, deps, copts, testonly, **kwargs):
    graft_cc_library(
        name = name + "_objects",
        srcs = srcs,
        copts = copts,
        tags = kwargs.get("tags", []),
        testonly = testonly,
        visibility = ["//visibility:private"],
        deps = deps,
        alwayslink = True,
    )
    rule(name = name, testonly = testonly, deps = [name + "_objects"], **kwargs)

def graft_cc_binary(name, srcs = [], deps = [], copts = [], testonly = False, **kwargs):
    """A cc_binary, compiled as graft_cc_library compiles."""
    _program(cc_binary, name, srcs, deps, copts, testonly, **kwargs)

def graft_cc_test(name, srcs = [], deps = [], copts = [], main = True, **kwargs):
    """A cc_test with GoogleTest, "graft/ir/testing.h" and, if `main`, a main()."""
    support = ["//ir:testing", "//third_party:gtest"] + (["//bazel:test_main"] if main else [])
    kwargs.setdefault("visibility", ["//visibility:private"])
    _program(cc_test, name, srcs, _with(deps, support), copts, True, **kwargs)

def graft_proto_library(name, srcs, deps = [], **kwargs):
    """A cc_library of "graft/<package>/<file>.pb.h"; `deps` are others of its kind."""
    proto_sources(
        name = name + "_sources",
        srcs = srcs,
        testonly = kwargs.get("testonly"),
        visibility = ["//:project"],
        deps = [dep + "_sources" for dep in deps],
    )
    cc_library(
        name = name,
        srcs = [name + "_sources"],
        copts = ["-std=c++20", "-w"] + (UNOPTIMIZED if kwargs.get("testonly") else ["-O1"]),
        includes = [name + "_sources"],
        deps = deps + [_ABSL, "//third_party:protobuf"],
        **kwargs
    )

def graft_embed(name, srcs, namespace, **kwargs):
    """Compiles files into a library, declared in "graft/<package>/<name>.h".

    Args:
      name: The target's name.
      srcs: For each constant, its file: {"kPage": "page.html"} gives
        `extern const std::string_view kPage`.
      namespace: Where the constants are declared.
      **kwargs: Passed to cc_library.
    """
    embedded_sources(
        name = name + "_sources",
        constants = {file: constant for constant, file in srcs.items()},
        header = name + ".h",
        namespace = namespace,
        source = name + ".cc",
        visibility = ["//visibility:private"],
    )
    cc_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        copts = ["-std=c++20"],
        include_prefix = "graft/" + native.package_name(),
        **kwargs
    )
