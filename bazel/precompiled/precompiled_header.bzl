"""Precompiled headers, which save most of the time that parsing LibTorch takes.

They change nothing but speed, and are off unless --define=graft_precompile=true, which
needs Clang.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

# Without timestamps, a header from the disk cache is still valid.
_PRECOMPILE = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]

def _precompile_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    output = ctx.actions.declare_file(ctx.file.header.basename + ".pch")
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            system_include_directories = context.system_includes,
            use_pic = True,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.attr.copts,
        ),
    )
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(feature_configuration = features, action_name = "c++-compile"),
        arguments = flags + _PRECOMPILE + ["-x", "c++-header", ctx.file.header.path, "-o", output.path],
        inputs = depset([ctx.file.header], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        mnemonic = "CppPrecompile",
        # Clang records absolute paths; these are the same in every checkout.
        env = {"PATH": "/bin:/usr/bin", "PWD": "/proc/self/cwd"},
    )
    return [DefaultInfo(files = depset([output]))]

_precompile = rule(
    implementation = _precompile_impl,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "header": attr.label(allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def precompiled_header(name, lists, deps, copts = []):
    """Makes `name`.h, which includes each header named in `lists`, and compiles it."""
    native.genrule(
        name = name + "_text",
        srcs = lists,
        outs = [name + ".h"],
        cmd = "sed 's/.*/#include <&>/' $(SRCS) >$@",
        tags = ["manual"],
    )
    _precompile(
        name = name,
        copts = ["-std=c++20"] + copts,
        header = name + ".h",
        tags = ["manual"],
        deps = deps,
    )
