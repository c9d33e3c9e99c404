#!/usr/bin/env bash
# Builds and runs examples/consumer outside the checkout, against the commit that is checked out.
#
#   .ci/consumer.sh workspace|module   with the libraries that graft finds
#   .ci/consumer.sh own                by WORKSPACE, with libraries of the consumer's own
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
libraries="$("$root/tools/environment" libraries)"
folder="$(mktemp -d)"
bazel=("$root/tools/bazel" "--output_base=$folder/output")
trap '"${bazel[@]}" shutdown; chmod -R u+w "$folder"; rm -rf "$folder"' EXIT

cp -R "$root/examples/consumer" "$folder/consumer"
cd "$folder/consumer"
for file in WORKSPACE MODULE.bazel; do
  text="$(<"$file")"
  text="${text/GRAFT_URL/"file://$root"}"
  text="${text/OWN_LIBRARIES/"$libraries"}"
  echo "${text/GRAFT_COMMIT/$(git -C "$root" rev-parse HEAD)}" >"$file"
done

run=(env)
if [[ "$1" == workspace ]]; then
  echo 'common --noenable_bzlmod' >>.bazelrc
elif [[ "$1" == own ]]; then
  echo 'common --noenable_bzlmod' >>.bazelrc
  echo 'build --config=own --define=graft_precompile=true --force_pic' >>.bazelrc
  # The example declares its libraries, but not those that they load in turn.
  run=(env "LD_LIBRARY_PATH=$libraries/lib")
else
  # Bazel's own modules, without a registry: none but these two is needed for C++.
  cp -R "$root/bazel/offline/rules_cc" "$folder/rules_cc"
  cp -RL "$("${bazel[@]}" info --noenable_bzlmod install_base)/platforms" "$folder/platforms"
  chmod -R u+w "$folder/platforms"
  for module in apple_support buildozer platforms protobuf rules_cc rules_java rules_license \
    rules_proto rules_python zlib; do
    mkdir -p "$folder/$module"
    echo "module(name = \"$module\")" >"$folder/$module/MODULE.bazel"
    echo "common --override_module=$module=$folder/$module" >>.bazelrc
  done
  cp -R "$root/bazel/offline/rules_python/python" "$folder/rules_python"
  echo 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")' \
    >>"$folder/platforms/MODULE.bazel"
  echo 'common --enable_bzlmod --check_direct_dependencies=off' >>.bazelrc
  # The `workspace` build is as a user's is, which shows that no file leans on these headers.
  echo 'build --define=graft_precompile=true --force_pic' >>.bazelrc
fi
cat >>.bazelrc <<END
build --strategy=CppCompile=local --strategy=CppPrecompile=local --dynamic_mode=off
# A sandbox hides /tmp, where graft's cache may be.
build --strategy=CppLink=local --strategy=CppArchive=local
build --copt=-fclang-abi-compat=17
END

"${bazel[@]}" build --keep_going //:rewrite_text //:serve
"${run[@]}" bazel-bin/rewrite_text 'graph(%x: f32) { %y = aten.pow.Tensor_Scalar(%x, 2) return %y }' |
  grep -F 'aten.mul(%x, %x)'
"${run[@]}" bazel-bin/serve "$root/examples/digits/model.pt2" | grep -Fx '[4, 10]'
dependencies="$("${bazel[@]}" cquery 'deps(//:rewrite_text)')"
if grep -F libtorch <<<"$dependencies"; then
  echo 'the rewriter depends on LibTorch' >&2
  exit 1
fi
dependencies="$("${bazel[@]}" cquery 'deps(//:serve)')"
if [[ "$1" == own ]] && grep -F @graft_ <<<"$dependencies"; then
  echo "a library of graft's was used, instead of the consumer's" >&2
  exit 1
fi
