load("//bazel:rules.bzl", "graft_cc_library", "graft_embed")

graft_embed(
    name = "page",
    srcs = {
        "kDagre": "//third_party:dagre",
        "kPictureArranging": "arranging.js",
        "kPictureDrawing": "drawing.js",
        "kPictureModules": "modules.js",
        "kPicturePage": "page.html",
        "kPictureScript": "page.js",
        "kPictureStyle": "page.css",
    },
    namespace = "graft",
)

graft_cc_library(
    name = "graph_page",
    srcs = ["picture.cc"],
    hdrs = ["picture.h"],
    deps = [
        ":page",
        "//ir:abridge",
        "//ir:graph",
        "//ir:text",
        "//numeric_suite/report:fill_page",
        "//third_party:json",
        "//workflows/diff:node_sets",
    ],
)

graft_cc_library(
    name = "picture",
    srcs = ["pages.cc"],
    hdrs = ["pages.h"],
    implementation_deps = [":graph_page"],
    visibility = ["//visibility:public"],
    deps = [
        "//model",
        "//model/regions",
        "//third_party:libtorch",
        "//workflows:match",
        "//workflows/diff",
    ],
)
