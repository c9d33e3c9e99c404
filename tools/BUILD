exports_files(
    ["fixtures.py"],
    visibility = ["//:project"],
)

sh_binary(
    name = "compile_commands_json",
    srcs = ["compile_commands"],
)
