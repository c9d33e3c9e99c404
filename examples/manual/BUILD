load("//bazel:rules.bzl", "UNOPTIMIZED", "graft_cc_binary")

genrule(
    name = "migration_source",
    srcs = ["//docs:migration.md"],
    outs = ["migration.cc"],
    cmd = "$(location blocks.sh) cpp $< >$@",
    tools = ["blocks.sh"],
)

# The C++ of docs/migration.md, which .ci/manual.sh runs.
graft_cc_binary(
    name = "migration",
    srcs = ["migration.cc"],
    copts = UNOPTIMIZED,
    deps = [
        "//freezing:freeze",
        "//freezing:frozen_passes",
        "//freezing/mode:model_mode",
        "//ir:text",
        "//matcher",
        "//model:model_file",
        "//numeric_suite:observers",
        "//numeric_suite:shadows",
        "//quant_patterns:fused_groups",
        "//quant_patterns:fusion",
        "//quant_patterns:pattern_table",
        "//quantizer:prepare",
        "//rewriter",
        "//runtime/tuned:engine",
        "//third_party:libtorch",
        "//workflows:quantize",
    ],
)
