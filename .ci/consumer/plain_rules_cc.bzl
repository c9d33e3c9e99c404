"""Stands in for rules_cc under Bazel 9, which has no C++ rules of its own.

The real rules_cc comes from a registry that an offline build cannot reach. These few rules are
enough to load, analyse and build graft's targets, in a sandbox. They know no toolchains.
"""

CcInfo = provider(
    doc = "What the dependents of a library need.",
    fields = ["headers", "flags", "objects", "linkopts"],
)

def _merged(infos, **direct):
    return CcInfo(**{
        field: depset(
            direct.get(field, []),
            order = "preorder",
            transitive = [getattr(info, field) for info in infos],
        )
        for field in ["headers", "flags", "objects", "linkopts"]
    })

def _run(ctx, arguments, inputs, output):
    ctx.actions.run_shell(
        command = "{} {} -o {}".format(ctx.var["compiler"], " ".join(arguments), output.path),
        inputs = inputs,
        outputs = [output],
    )
    return output

def _compile(ctx):
    headers = [file for file in ctx.files.hdrs + ctx.files.srcs if file.extension != "cc"]
    package = "/".join([part for part in [ctx.label.workspace_root, ctx.label.package] if part])
    flags = ["-D" + name for name in ctx.attr.defines] + [
        "-isystem{}/{}/{}".format(root, package, folder)
        for folder in ctx.attr.includes
        for root in [".", ctx.bin_dir.path]
    ]
    if ctx.attr.include_prefix:
        folder = ctx.label.name + "_headers"
        flags.append("-I{}/{}/{}".format(ctx.bin_dir.path, package, folder))
        for header in ctx.files.hdrs:
            name = header.path.removeprefix(ctx.bin_dir.path + "/").removeprefix(package + "/")
            headers.append(ctx.actions.declare_file("/".join([folder, ctx.attr.include_prefix, name])))
            ctx.actions.symlink(output = headers[-1], target_file = header)
    public = [dep[CcInfo] for dep in ctx.attr.deps]
    private = [dep[CcInfo] for dep in ctx.attr.implementation_deps]
    seen = _merged(public + private, headers = headers, flags = flags)
    objects = [
        _run(
            ctx,
            ["-std=c++20"] + seen.flags.to_list() + ctx.attr.copts + ["-c", source.path],
            depset([source], transitive = [seen.headers]),
            ctx.actions.declare_file("{}_objects/{}.o".format(ctx.label.name, source.basename)),
        )
        for source in ctx.files.srcs
        if source.extension == "cc"
    ]
    linked = _merged(public + private, objects = objects, linkopts = [" ".join(ctx.attr.linkopts)])
    return CcInfo(
        headers = depset(headers, transitive = [info.headers for info in public]),
        flags = depset(flags, transitive = [info.flags for info in public]),
        objects = linked.objects,
        linkopts = linked.linkopts,
    )

def _library_impl(ctx):
    return [_compile(ctx)]

def _program_impl(ctx):
    info = _compile(ctx)
    arguments = [file.path for file in info.objects.to_list()] + info.linkopts.to_list()
    program = ctx.actions.declare_file(ctx.label.name)
    return [DefaultInfo(executable = _run(ctx, arguments + ["-lstdc++", "-lm"], info.objects, program))]

_FILES = ["srcs", "hdrs", "data", "additional_compiler_inputs"]
_ATTRIBUTES = (
    {name: attr.label_list(allow_files = True) for name in _FILES} |
    {name: attr.label_list(providers = [CcInfo]) for name in ["deps", "implementation_deps"]} |
    {name: attr.string_list() for name in ["copts", "defines", "includes", "linkopts", "env_inherit"]} |
    {name: attr.bool() for name in ["alwayslink", "linkshared", "linkstatic"]} |
    {"include_prefix": attr.string(), "env": attr.string_dict()}
)

cc_library = rule(implementation = _library_impl, attrs = _ATTRIBUTES)
cc_binary = rule(implementation = _program_impl, attrs = _ATTRIBUTES, executable = True)
cc_test = rule(implementation = _program_impl, attrs = _ATTRIBUTES, test = True)
