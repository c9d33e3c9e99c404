"""Rules that lay headers out under the names by which they are included."""

def _renamed_header_impl(ctx):
    for header in ctx.attr.library[CcInfo].compilation_context.headers.to_list():
        if header.path.endswith("/" + ctx.attr.header):
            ctx.actions.symlink(output = ctx.outputs.out, target_file = header)
            return
    fail("{} has no header {}".format(ctx.attr.library.label, ctx.attr.header))

renamed_header = rule(
    doc = "One header of a library, under another name.",
    implementation = _renamed_header_impl,
    attrs = {
        "header": attr.string(mandatory = True),
        "library": attr.label(providers = [CcInfo], mandatory = True),
        "out": attr.output(mandatory = True),
    },
)

def _include_folder_impl(ctx):
    links = {}
    for library in ctx.attr.libraries:
        context = library[CcInfo].compilation_context
        folders = context.includes.to_list() + context.system_includes.to_list()

        # graft_proto_library has its headers in `srcs`, and graft_cc_library has none there.
        for header in context.direct_headers:
            for folder in folders:
                if header.path.startswith(folder + "/"):
                    links["include" + header.path.removeprefix(folder)] = header
    return [DefaultInfo(runfiles = ctx.runfiles(symlinks = links))]

include_folder = rule(
    doc = "Puts the libraries' own public headers in the runfiles' include/.",
    implementation = _include_folder_impl,
    attrs = {"libraries": attr.label_list(providers = [CcInfo])},
)
