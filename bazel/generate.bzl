"""Rules that generate C++ sources."""

_ProtoFilesInfo = provider(doc = "The .proto files that a target may import.", fields = ["files"])

def _proto_sources_impl(ctx):
    files = depset(ctx.files.srcs, transitive = [dep[_ProtoFilesInfo].files for dep in ctx.attr.deps])
    stems = ["graft/{}/{}".format(ctx.label.package, src.basename.removesuffix(".proto")) for src in ctx.files.srcs]
    outputs = [
        ctx.actions.declare_file("{}/{}.pb.{}".format(ctx.label.name, stem, extension))
        for stem in stems
        for extension in ["h", "cc"]
    ]
    ctx.actions.run(
        executable = ctx.file._protoc,
        arguments = [
            "--proto_path=graft=" + (ctx.label.workspace_root or "."),
            "--cpp_out=" + outputs[0].path.removesuffix(stems[0] + ".pb.h"),
        ] + [stem + ".proto" for stem in stems],
        inputs = files,
        outputs = outputs,
        mnemonic = "Protoc",
    )
    return [DefaultInfo(files = depset(outputs)), _ProtoFilesInfo(files = files)]

proto_sources = rule(
    doc = "Runs protoc, with the repository's root known as graft/.",
    implementation = _proto_sources_impl,
    attrs = {
        "deps": attr.label_list(providers = [_ProtoFilesInfo]),
        "srcs": attr.label_list(allow_files = [".proto"]),
        "_protoc": attr.label(default = "//third_party:protoc", allow_single_file = True, cfg = "exec"),
    },
)

_DEFINE_CONSTANTS = r"""
out=$1 header=$2 namespace=$3
shift 3
{
  printf '#include "%s"\nusing std::operator""sv;\n' "$header"
  while (($#)); do
    printf 'constexpr std::string_view %s::%s =\n' "$namespace" "$1"
    od -An -v -tx1 "$2" | sed 's/ /\\x/g; s/.*/"&"/'
    echo '""sv;'
    shift 2
  done
} >"$out"
"""

def _embedded_sources_impl(ctx):
    lines = ["#pragma once", "#include <string_view>", "namespace %s {" % ctx.attr.namespace]
    include = "graft/{}/{}".format(ctx.label.package, ctx.outputs.header.basename)
    arguments = [ctx.outputs.source.path, include, ctx.attr.namespace]
    for target, constant in ctx.attr.constants.items():
        lines.append("extern const std::string_view %s;" % constant)
        arguments += [constant, target.files.to_list()[0].path]
    ctx.actions.write(ctx.outputs.header, "\n".join(lines + ["}\n"]))
    ctx.actions.run_shell(
        command = _DEFINE_CONSTANTS,
        arguments = arguments,
        inputs = ctx.files.constants,
        outputs = [ctx.outputs.source],
        mnemonic = "Embed",
        use_default_shell_env = True,
    )

embedded_sources = rule(
    doc = "Writes the content of files as C++ constants.",
    implementation = _embedded_sources_impl,
    attrs = {
        "constants": attr.label_keyed_string_dict(allow_files = True),
        "header": attr.output(),
        "namespace": attr.string(),
        "source": attr.output(),
    },
)
