"""Links libraries whole. cc_shared_library would drop the flags of those in //third_party."""

def _whole_libraries_impl(ctx):
    inputs = depset(transitive = [dep[CcInfo].linking_context.linker_inputs for dep in ctx.attr.deps]).to_list()
    objects = [file for input in inputs for library in input.libraries for file in library.pic_objects]
    whole = cc_common.create_linker_input(
        owner = ctx.label,
        user_link_flags = [file.path for file in objects] + [flag for input in inputs for flag in input.user_link_flags],
        additional_inputs = depset(objects),
    )
    return [CcInfo(linking_context = cc_common.create_linking_context(linker_inputs = depset([whole])))]

whole_libraries = rule(
    doc = "Every object of `deps` and of their dependencies, whether or not anything calls it.",
    implementation = _whole_libraries_impl,
    attrs = {"deps": attr.label_list(providers = [CcInfo])},
)
