sh_binary(
    name = "regen_goldens",
    srcs = ["regen_goldens.sh"],
)
