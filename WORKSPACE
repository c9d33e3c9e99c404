workspace(name = "graft")

load("//third_party:repositories.bzl", "graft_repositories")

graft_repositories()
