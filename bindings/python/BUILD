load("@rules_cc//cc:defs.bzl", "cc_binary")

# wheel_hooks.py builds this, and packs it with graft/.
cc_binary(
    name = "_native.so",
    additional_linker_inputs = ["exports.map"],
    linkopts = ["-Wl,--version-script=$(location exports.map)"],
    linkshared = True,
    deps = ["//bindings/python/native:module"],
)
