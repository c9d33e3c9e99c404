#!/usr/bin/env bash
# Unpacks the release archive elsewhere. Runs its command, and builds and runs programs with it,
# as a user does who has another compiler, protobuf and Abseil.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
outsider="$("$root/tools/environment" outsider)"
libraries="$("$root/tools/environment" libraries)"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT

(cd "$root" && tools/bazel run //tools/release -- "$folder/graft.tar")
cd "$folder"
tar xf graft.tar
rm graft.tar
cp -R "$root"/examples/{c,cmake,digits} "$root/.ci/release/own_libraries" .
export PATH="$outsider/bin:$PATH" PKG_CONFIG_PATH="$folder/graft/lib/pkgconfig"
export CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ CMAKE_GENERATOR=Ninja

fail() {
  echo "release.sh: $*" >&2
  exit 1
}

# run LIBTORCH COMMAND...: runs with an empty environment. LibTorch must come from that folder.
run() {
  local libtorch="$1" loaded
  shift
  rm -f loaded.*
  env -i LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded "$@" || fail "$1 failed"
  loaded="$(sed -n 's/.*calling init: //p' loaded.* | xargs --delimiter='\n' realpath)"
  grep -qFx "$(realpath "$libtorch/lib/libtorch_cpu.so")" <<<"$loaded" ||
    fail "$1 did not load the LibTorch in $libtorch"
  if [[ "$libtorch" != "$libraries" ]] && grep -F "$(realpath "$libraries")" <<<"$loaded" >&2; then
    fail "$1 loaded libraries of graft's build"
  fi
}

# The first ten of digits/labels.safetensors.
reads_the_digits() { grep -Fx 'Digits: 6 5 5 7 9 9 8 4 6 8' || fail 'the digits are wrong'; }
inputs=(digits/model.pt2 digits/calibration digits/test.safetensors)

echo '--- The command'
run graft/libtorch graft/bin/graft optimize digits/model.pt2 -o optimized.pt2
run graft/libtorch graft/bin/graft quantize optimized.pt2 --calibration digits/calibration -o int8.pt2
run graft/libtorch graft/bin/graft run int8.pt2

echo '--- C99 by pkg-config, under LeakSanitizer'
build_c() {
  local flags
  read -ra flags < <(pkg-config --define-variable=libtorch="$1" --cflags --libs graft)
  "$CC" -std=c99 -pedantic-errors -Wall -Wextra -Werror -fsanitize=leak "${@:2}" "${flags[@]}"
}
build_c "$folder/graft/libtorch" c/digits.c -o c/digits
run graft/libtorch c/digits "${inputs[@]}" int8.pt2 | reads_the_digits
# The sanitizer must be able to fail.
grep -v graft_tensors_free c/digits.c >c/leaky.c
build_c "$folder/graft/libtorch" c/leaky.c -o c/leaky
if c/leaky "${inputs[@]}" int8.pt2 &>leaks || ! grep -q 'LeakSanitizer: detected' leaks; then
  fail 'LeakSanitizer missed a leak'
fi

echo "--- C++ by CMake, with the archive's LibTorch and then with another"
cmake -S cmake -B cmake/build -DCMAKE_PREFIX_PATH="$folder/graft" -DCMAKE_CXX_FLAGS='-Wall -Werror'
cmake --build cmake/build
run graft/libtorch cmake/build/digits "${inputs[@]}" | reads_the_digits
cmake cmake/build -DCMAKE_PREFIX_PATH="$folder/graft;$libraries"
cmake --build cmake/build
run "$libraries" cmake/build/digits "${inputs[@]}" | reads_the_digits

echo '--- Beside another protobuf and Abseil'
ln -s graft "a space"
cmake -S own_libraries -B own_libraries/build -DCMAKE_PREFIX_PATH="$folder/a space;$outsider"
cmake --build own_libraries/build
run graft/libtorch own_libraries/build/digits "${inputs[@]}" int8.pt2 | reads_the_digits
run graft/libtorch own_libraries/build/cpp_digits "${inputs[@]}" | reads_the_digits

echo '--- A LibTorch that does not suit'
mkdir -p old/{lib,include/torch/headeronly}
printf '#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 1\n' >old/include/torch/headeronly/version.h
"$CXX" -shared -fPIC "$root/.ci/release/old_libtorch.cc" -o old/lib/libtorch_cpu.so
refused() {
  if "$@" &>refusal || ! tr -s ' \n' ' ' <refusal | grep -qE 'needs LibTorch 2\.[0-9]+, but .* 2\.1\b'; then
    fail "$1 did not name both versions: $(<refusal)"
  fi
}
refused cmake cmake/build -DCMAKE_PREFIX_PATH="$folder/graft;$folder/old"
mv old/lib/{libtorch_cpu,libold}.so
refused env LD_PRELOAD="$folder/old/lib/libold.so" own_libraries/build/digits
