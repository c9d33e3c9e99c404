#!/usr/bin/env bash
# Copies the licences of the packages that installed some files of the build's environment.
#
#   tools/release/licenses.sh FOLDER lib/libdnnl.so.3 include/nlohmann/json.hpp ...
set -euo pipefail

prefix="$("$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../environment" libraries)"
folder="${1:?usage: licenses.sh FOLDER FILE...}"
shift

# A package's record lists its files, and says where it was unpacked.
records=("$prefix"/conda-meta/*.json)
printf '"%s"\n' "$@" | grep -lFf - "${records[@]}" | while read -r record; do
  package="$(basename "$record" .json)"
  unpacked="$(sed -nE 's/.*"extracted_package_dir": "(.*)".*/\1/p' "$record")"
  licenses="$folder/$package"
  [[ ! -e "$licenses" ]] || continue
  mkdir -p "$licenses"
  sed -nE 's/^ *"license": "(.*)".*/\1/p' "$record" >"$licenses/SPDX"
  [[ ! -d "$unpacked/info/licenses" ]] || cp -R "$unpacked/info/licenses/." "$licenses"
  sed -nE 's|^ *"(share/licenses/[^"]*)",?$|\1|p' "$record" | while read -r file; do
    cp "$prefix/$file" "$licenses"
  done
  [[ "$(ls "$licenses")" != SPDX ]] ||
    echo "graft: warning: $package has no licence text here; its SPDX file names the licence" >&2
done
