#!/usr/bin/env bash
# Makes binaries independent of the build's environment, but for LibTorch and its OpenMP runtime.
#
#   tools/release/private_libraries.sh [--libtorch FOLDER] [--licenses FOLDER] FOLDER BINARY...
#
# The libraries that the binaries link are copied into FOLDER under new names, and their symbols
# get new names too: a new file name alone would still let a program's own protobuf answer graft's
# calls. Each BINARY is edited in place to match, and finds FOLDER by a relative path.
#
#   --libtorch  where to look for LibTorch if the process has not loaded one
#   --licenses  where to put the libraries' licences
set -euo pipefail

here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
prefix="$("$here/../environment" libraries)"
patchelf="$("$here/../environment" release)/bin/patchelf"

readonly private='^lib(absl_.*|protobuf|utf8_.*|dnnl|hwy|deflate|z)\.so'
# A process must have one C++ runtime, so these keep their symbols and come after the system's.
# They supply only the functions that an older system lacks.
readonly runtime='^lib(stdc\+\+|gcc_s)\.so'

libtorch=''
licenses=''
while [[ "${1:-}" == --* ]]; do
  case "$1" in
    --libtorch) libtorch="$2" ;;
    --licenses) licenses="$2" ;;
    *) echo "private_libraries.sh: there is no option $1" >&2 && exit 2 ;;
  esac
  shift 2
done
: "${2:?usage: private_libraries.sh [--libtorch FOLDER] [--licenses FOLDER] FOLDER BINARY...}"
folder="$1"
shift
mkdir -p "$folder"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

private_name() { echo "libgraft_${1#lib}"; }
symbols() {
  "$prefix/bin/x86_64-conda-linux-gnu-nm" --dynamic --format=posix --without-symbol-versions "$@"
}

# Copies what a file needs, and what that needs in turn.
declare -A copies=()
gather() {
  local name
  for name in $("$patchelf" --print-needed "$1"); do
    [[ -z "${copies[$name]:-}" && ("$name" =~ $private || "$name" =~ $runtime) ]] || continue
    copies[$name]="$folder/$(private_name "$name")"
    install "$prefix/lib/$name" "${copies[$name]}"
    gather "$prefix/lib/$name"
  done
}

# Prints each symbol that is to change, with its new name. Abseil and protobuf move to namespaces
# that their headers can name too (see headers.sh); what else the copies define gets a prefix.
# A binary keeps what it defines itself: LibTorch has its own oneDNN.
new_names() {
  symbols "$1" | awk -v is_copy="$2" '
    NR == FNR { defined[$1]; next }
    {
      name = $1
      gsub(/12lts_2/, "18graft_lts_2", name) || sub(/_lts_2/, "_graft_lts_2", name)
      gsub(/6google8protobuf/, "12graft_google8protobuf", name)
      if (name == $1 && name in defined && (is_copy || $2 ~ /^[Uvw]$/)) name = "graft_" name
      if (name != $1) print $1, name
    }' "$scratch/defined" - | sort -u
}

# patchelf makes one kind of change in a run.
relink() {
  local file="$1" name path replaced=() system=()
  for name in $("$patchelf" --print-needed "$file"); do
    [[ -z "${copies[$name]:-}" ]] || replaced+=(--replace-needed "$name" "$(private_name "$name")")
    [[ ! "$name" =~ $runtime ]] || system+=(--add-needed "$name")
  done
  ((${#replaced[@]} == 0)) || "$patchelf" "${replaced[@]}" "$file"
  ((${#system[@]} == 0)) || "$patchelf" "${system[@]}" "$file"
  path="$(realpath --canonicalize-missing --relative-to="$(dirname "$file")" \
    "$folder" ${libtorch:+"$libtorch"} | sed "s|^|\$ORIGIN/|" | paste --serial --delimiters=:)"
  "$patchelf" --set-rpath "$path" "$file"
}

rename_symbols() {
  new_names "$@" >"$scratch/names"
  [[ ! -s "$scratch/names" ]] || "$patchelf" --rename-dynamic-symbols "$scratch/names" "$1"
}

for binary in "$@"; do gather "$binary"; done

# Not the standard library's templates, the linker's own symbols, or the names of versions.
echo - >"$scratch/defined"
for name in "${!copies[@]}"; do
  [[ "$name" =~ $runtime ]] || symbols --defined-only "${copies[$name]}"
done | awk '$2 != "A" && $1 !~ /^_(Z[A-Z]*(S[tabsiod]|9__gnu_cxx)|init$|fini$|end$|edata$|_bss_start$)/' \
  >>"$scratch/defined"

for name in "${!copies[@]}"; do
  [[ "$name" =~ $runtime ]] || rename_symbols "${copies[$name]}" 1
  "$patchelf" --set-soname "$(private_name "$name")" "${copies[$name]}"
  relink "${copies[$name]}"
done
for binary in "$@"; do
  chmod u+w "$binary"
  rename_symbols "$binary" 0
  relink "$binary"
done

if [[ -n "$licenses" ]]; then
  names=("${!copies[@]}")
  "$here/licenses.sh" "$licenses" "${names[@]/#/lib/}"
fi
