#!/usr/bin/env bash
# Checks that each header of a public target compiles alone, without a precompiled header.
# Build first, for the generated headers.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
public='attr(visibility, "//visibility:public", //... - kind(config_setting, //...))'
query() { tools/bazel query --noshow_progress "$1" | LC_ALL=C sort; }

tools/compile_commands
mapfile -t flags < <(
  cat .include/flags
  find -H bazel-bin -name '*.runfiles' -prune -o -type d -name '*_sources' -printf '-isystem%p\n'
)
query "kind('source file', labels(hdrs, $public))" | sed 's|^//||; s|:|/|' |
  xargs --max-procs="$(nproc)" --max-args=1 \
    "$(tools/environment toolchain)/bin/clang" "${flags[@]}" -Werror -fsyntax-only -x c++-header
