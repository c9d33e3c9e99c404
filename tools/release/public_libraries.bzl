"""Makes public_targets.txt a list that a BUILD file can load."""

def _public_libraries_impl(ctx):
    libraries = [
        "@" + line
        for line in ctx.read(ctx.attr._targets).splitlines()
        if line.startswith("//") and not line.startswith(("//third_party:", "//tools/", "//rules:"))
    ]
    ctx.file("BUILD")
    ctx.file("list.bzl", "PUBLIC_LIBRARIES = {}\n".format(repr(libraries)))

public_libraries = repository_rule(
    doc = "Defines PUBLIC_LIBRARIES in list.bzl: graft's own public C and C++ libraries.",
    implementation = _public_libraries_impl,
    attrs = {"_targets": attr.label(default = "//:public_targets.txt")},
)
