"""A test that is a shell script, for the packages that a consumer loads.

Bazel 9 has no such rule of its own, and a WORKSPACE of Bazel 7 has no rules_shell.
"""

def _sh_test_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = script, target_file = ctx.files.srcs[0], is_executable = True)
    runfiles = ctx.runfiles(ctx.files.data).merge_all(
        [target[DefaultInfo].default_runfiles for target in ctx.attr.data],
    )
    return [
        DefaultInfo(executable = script, runfiles = runfiles),
        RunEnvironmentInfo(inherited_environment = ctx.attr.env_inherit),
    ]

sh_test = rule(
    implementation = _sh_test_impl,
    attrs = {
        "data": attr.label_list(allow_files = True),
        "env_inherit": attr.string_list(),
        "srcs": attr.label_list(allow_files = True),
    },
    test = True,
)
