# For the tests that run the examples.
exports_files(
    glob(["*.md"]),
    visibility = ["//:project"],
)
