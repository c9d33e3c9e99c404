#!/usr/bin/env bash
# Runs the code of the tutorial and of the migration page, and checks what they say it prints.
#
#   .ci/manual.sh PYTHON    a Python that has graft's package, with `graft` beside it
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
python="$(realpath --no-symlinks "${1:?usage: .ci/manual.sh PYTHON}")"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT

(cd "$root" && tools/bazel build //examples/manual:migration)
cp "$root/bazel-bin/examples/manual/migration" "$folder"
cd "$folder"
mkdir examples
cp -R "$root/examples/digits" examples

blocks() { "$root/examples/manual/blocks.sh" "$1" "$root/docs/$page"; }
# A figure with a fraction depends on the processor, and a column's width on its figures.
steady() { sed -E 's/[0-9]+\.[0-9]+(e-[0-9]+)?/FIGURE/g; s/ +/ /g'; }
prints_what_the_page_says() {
  "$@" >printed
  diff <(blocks text | steady) <(steady <printed)
}

for page in tutorial.md migration.md; do
  blocks python >page.py
  prints_what_the_page_says "$python" page.py
done
prints_what_the_page_says ./migration

page=tutorial.md
blocks sh | grep '^graft ' | PATH="$(dirname "$python"):$PATH" bash -e
