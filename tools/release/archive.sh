#!/usr/bin/env bash
# Packs the command, the library with its headers, what they link, and the licences of that.
#
#   tools/bazel run //tools/release -- graft.tar.gz
set -euo pipefail

here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
prefix="$("$here/../environment" libraries)"
patchelf="$("$here/../environment" release)/bin/patchelf"
built="$PWD"
cd "${BUILD_WORKING_DIRECTORY:-.}"
output="${1:?usage: tools/bazel run //tools/release -- FILE.tar.gz}"

staging="$(mktemp -d)"
trap 'rm -rf "$staging"' EXIT
top="$staging/graft"
mkdir -p "$top"/{bin,lib/{cmake/graft,pkgconfig,runtime},libtorch/lib}
install "$built/tools/graft/graft" "$top/bin"
install "$built/tools/release/libgraft.so" "$top/lib"

# LibTorch has a folder of its own, so that a program can take another in its place.
# MKL opens the kernels for the processor at run time.
mapfile -t libtorch < <(
  cd "$prefix"
  printf 'lib/%s\n' libtorch_cpu.so libc10.so libsleef.so.3 libomp.so
  find lib -maxdepth 1 -regextype posix-extended \
    -regex '.*/libmkl_(def|mc3|avx[0-9]+|vml_[a-z0-9]+|core|intel_lp64|(intel|gnu)_thread|sequential)\.so\.[0-9]+'
)
install "${libtorch[@]/#/$prefix/}" "$top/libtorch/lib"
ln -s libomp.so "$top/libtorch/lib/libgomp.so.1"

"$here/private_libraries.sh" --libtorch "$top/libtorch/lib" --licenses "$top/licenses" "$top/lib" \
  "$top/bin/graft" "$top/lib/libgraft.so" "$top"/libtorch/lib/lib{torch_cpu,c10}.so
# The command runs on a system that has no C++ runtime, too.
for name in stdc++.so.6 gcc_s.so.1; do ln -s "../libgraft_$name" "$top/lib/runtime/lib$name"; done
# shellcheck disable=SC2016
"$patchelf" --add-rpath '$ORIGIN/../lib/runtime' "$top/bin/graft"

cp -RL "$built/include" "$top"
install --mode=644 "$prefix/include/ATen/dlpack.h" "$top/include/dlpack"
"$here/headers.sh" "$top/include/graft-third-party" "$top/libtorch/include"
"$here/licenses.sh" "$top/licenses" "${libtorch[@]}" include/{fmt/core.h,nlohmann/json.hpp,CLI/CLI.hpp}
# What the C++ API's inline code calls, as one name for the linker.
echo "INPUT(AS_NEEDED($(cd "$top/lib" && echo libgraft_{absl_*,protobuf.*,utf8_*})))" \
  >"$top/lib/libgraft-third-party.so"

[[ "$("$top/bin/graft" --version)" =~ graft\ ([0-9.]+)\ \(LibTorch\ ([0-9]+\.[0-9]+) ]]
fill() { sed "s/@VERSION@/${BASH_REMATCH[1]}/; s/@LIBTORCH@/${BASH_REMATCH[2]}/" "$here/package/$1" >"$2/$1"; }
for name in graft-config{,-version}.cmake; do fill "$name" "$top/lib/cmake/graft"; done
for name in graft{,-c}.pc; do fill "$name" "$top/lib/pkgconfig"; done

chmod -R u+w,go-w,a+rX "$top"
tar --directory="$staging" --owner=0 --group=0 --sort=name \
  --create --auto-compress --file="$output" graft
echo "wrote $output"
