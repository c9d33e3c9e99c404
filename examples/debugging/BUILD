filegroup(
    name = "files",
    srcs = [
        "device.rules",
        "is_wrong.sh",
    ],
    visibility = ["//:project"],
)
