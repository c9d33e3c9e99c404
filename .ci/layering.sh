#!/usr/bin/env bash
# Checks the layering: the public targets are those of public_targets.txt; none hands a private
# header on to its users; each target names the owner of each header that it includes; and the
# packages down to quant_patterns are free of LibTorch.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
public='attr(visibility, "//visibility:public", //... - kind(config_setting, //...))'
query() { tools/bazel query --noshow_progress "$@"; }
status=0
expect_none() {
  [[ -z "$2" ]] && return
  printf '%s\n%s\n' "$1" "$2" >&2
  status=1
}

diff <(grep -v '^#' public_targets.txt) <(query "$public" | LC_ALL=C sort) || status=1

expect_none 'These are private, and belong in the implementation_deps of a public target:' \
  "$(query "labels(deps, kind(cc_library, $public)) ^ //... - $public - //third_party:all")"

readonly light='//ir/... + //ops/... + //matcher/... + //rewriter/... + //quant_patterns/...'
readonly lower="kind(cc_library, $light) - attr(testonly, 1, //...)"
expect_none 'The packages without LibTorch depend on these:' \
  "$(query "(labels(deps, $lower) + labels(implementation_deps, $lower)) - ($light) -
    //third_party:absl - //third_party:benchmark - //third_party:protobuf")"

# The query prints each attribute on one line, with whole labels.
expect_none 'These include a header of a target that is not in their deps:' "$(
  query --output=build 'kind(cc_library, //...)' | awk '
    function labels(line, found) { gsub(/^[^[]*\[|[]",]/, "", line); return split(line, found, " ") }
    function path(label) { sub(/^\/\//, "", label); sub(/:/, "/", label); return label }
    /^cc_library\(/ { ++target }
    /^  name = / { split($0, quoted, "\""); name = quoted[2] }
    /^  (srcs|hdrs) = \[/ {
      for (i = labels($0, found); i > 0; --i) {
        files[target] = files[target] " " path(found[i])
        package = found[i]
        sub(/:.*/, "", package)
        label[target] = package ":" name
        if ($1 == "hdrs") owner[path(found[i])] = label[target]
      }
    }
    /^  (implementation_)?deps = \[/ { for (i = labels($0, found); i > 0; --i) uses[target, found[i]] }
    END {
      for (target in files) {
        for (i = split(files[target], own, " "); i > 0; --i) {
          while ((getline line <own[i]) > 0) {
            if (!sub(/^#include "graft\//, "", line)) continue
            sub(/".*/, "", line)
            if (line in owner && owner[line] != label[target] && !((target, owner[line]) in uses) &&
                label[target] !~ /_private_headers$/) print own[i] ": " line
          }
          close(own[i])
        }
      }
    }'
)"
exit "$status"
