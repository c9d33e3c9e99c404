exports_files([
    "MODULE.bazel",
    "README.md",
])

# Every package of graft, for targets that are shared but not public.
package_group(
    name = "project",
    packages = ["//..."],
)
