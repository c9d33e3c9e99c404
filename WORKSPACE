workspace(name = "graft")

load("//third_party:repositories.bzl", "graft_repositories")

graft_repositories()

load("//bindings/python:repositories.bzl", "python_repository")

python_repository(name = "graft_python")

load("//tools/release:public_libraries.bzl", "public_libraries")

public_libraries(name = "graft_public_libraries")
