"""The test of one concern of the corpus."""

load("//bazel:rules.bzl", "graft_cc_test")

def conformance_test(name, srcs = [], deps = [], data = [], **kwargs):
    """Runs every case in cases/*.textproto, and checks ledger.textproto.

    Args:
      name: The target's name.
      srcs: The concern's own steps, and any plain GoogleTests.
      deps: What those need; the runner is always there.
      data: Further files that they read.
      **kwargs: Passed to cc_test.
    """
    native.filegroup(
        name = "ledger",
        srcs = native.glob(["ledger.textproto"], allow_empty = True),
        visibility = ["//conformance:__pkg__"],
    )
    graft_cc_test(
        name = name,
        srcs = srcs,
        data = data + [":ledger"] + native.glob(["cases/*.textproto", "goldens/**"]),
        main = False,
        deps = deps + ["//conformance:main"],
        **kwargs
    )
