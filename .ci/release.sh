#!/usr/bin/env bash
# Unpacks the release archive elsewhere, and runs it with nothing from the build's cache.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT

cd "$root"
tools/bazel run //tools/release -- "$folder/graft.tar"
cd "$folder"
tar xf graft.tar
digits="$root/examples/digits"
graft() { env -i LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded graft/bin/graft "$@"; }
graft --version
graft optimize "$digits/model.pt2" -o optimized.pt2
graft quantize optimized.pt2 --calibration "$digits/calibration" -o int8.pt2
graft run int8.pt2

grep -q "calling init: .*graft/bin/../lib/libtorch_cpu.so" loaded.*
if grep -F "calling init: $("$root/tools/environment" --cache)" loaded.*; then
  echo 'the archive loads libraries from the cache' >&2
  exit 1
fi
