#!/usr/bin/env bash
# Opens the pages that graft writes in Firefox, and uses them. Arguments go to unittest.
# With GRAFT_SCREENSHOTS=FOLDER, each test leaves a picture there.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
browser="$("$root/tools/environment" browser)"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT

cd "$root"
tools/bazel build //tools/graft
mkdir "$folder/bin"
cp bazel-bin/tools/graft/graft "$folder/bin"
tools/python workflows/picture/browser/make_models.py "$folder"
cd "$folder"
ln -s "$root/examples" examples
HOME="$folder" PATH="$folder/bin:$browser/bin:$PATH" \
  "$browser/bin/python" "$root/workflows/picture/browser/pages_test.py" "$@"
