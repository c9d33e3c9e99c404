sh_binary(
    name = "release",
    srcs = ["archive.sh"],
    data = ["//tools/graft"],
)
