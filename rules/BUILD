filegroup(
    name = "all_rules",
    srcs = glob(["*.rules"]),
    visibility = ["//visibility:public"],
)

filegroup(
    name = "testdata",
    testonly = True,
    srcs = glob(["testdata/*.pt2"]),
    visibility = ["//conformance/rewriter:__pkg__"],
)
