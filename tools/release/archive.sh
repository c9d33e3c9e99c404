#!/usr/bin/env bash
# Packs the command with the shared libraries that it needs, and their licences.
#
#   tools/bazel run //tools/release -- graft.tar.gz
set -euo pipefail

graft="$PWD/tools/graft/graft"
cd "${BUILD_WORKING_DIRECTORY:-.}"
output="${1:?usage: tools/bazel run //tools/release -- FILE.tar.gz}"

staging="$(mktemp -d)"
trap 'rm -rf "$staging"' EXIT
mkdir -p "$staging"/graft/{bin,lib,licenses}
install "$graft" "$staging/graft/bin"

linked="$(ldd "$graft" | sed -nE 's/.* => (.*) \(0x.*/\1/p')"
lib="$(dirname "$(grep '/libtorch_cpu\.so$' <<<"$linked")")"
prefix="$(dirname "$lib")"
# MKL opens the kernels for the processor at run time.
mapfile -t libraries < <(
  grep -F "$prefix/" <<<"$linked"
  find "$lib" -maxdepth 1 -regextype posix-extended \
    -regex '.*/libmkl_(def|mc3|avx[0-9]+|vml_[a-z0-9]+|core|intel_lp64|(intel|gnu)_thread|sequential)\.so\.[0-9]+'
)

for library in "${libraries[@]}"; do
  ln -sfn "$(readlink -f "$library")" "$staging/graft/lib/$(basename "$library")"
  # The record of the package that installed it says where that was unpacked.
  record="$(grep -lF "\"lib/$(basename "$library")\"" "$prefix"/conda-meta/*.json | head -n 1)"
  package="$(basename "$record" .json)"
  unpacked="$(sed -nE 's/.*"extracted_package_dir": "(.*)".*/\1/p' "$record")"
  licenses="$staging/graft/licenses/$package"
  [[ ! -e "$licenses" ]] || continue
  mkdir "$licenses"
  sed -nE 's/^ *"license": "(.*)".*/\1/p' "$record" >"$licenses/SPDX"
  [[ ! -d "$unpacked/info/licenses" ]] || cp -R "$unpacked/info/licenses/." "$licenses"
  sed -nE 's|^ *"(share/licenses/[^"]*)",?$|\1|p' "$record" | while read -r file; do
    cp "$prefix/$file" "$licenses"
  done
  [[ "$(ls "$licenses")" != SPDX ]] ||
    echo "graft: warning: $package has no licence text here; its SPDX file names the licence" >&2
done

tar --directory="$staging" --dereference --owner=0 --group=0 --sort=name \
  --create --auto-compress --file="$output" graft
echo "wrote $output"
