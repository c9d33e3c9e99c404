filegroup(
    name = "files",
    srcs = glob([
        "**/*.safetensors",
        "*.pt2",
    ]),
    visibility = ["//:project"],
)
