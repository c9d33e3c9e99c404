"""Lays headers out under the names by which they are included."""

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
