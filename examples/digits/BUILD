filegroup(
    name = "files",
    srcs = glob([
        "**/*.safetensors",
        "*.pt2",
    ]),
    visibility = ["//:project"],
)

filegroup(
    name = "scripts",
    srcs = glob(["*.py"]),
    visibility = ["//:project"],
)
