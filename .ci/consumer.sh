#!/usr/bin/env bash
# Builds and runs examples/consumer outside the checkout, against the commit that is checked out.
#
#   .ci/consumer.sh workspace   by WORKSPACE, with the libraries that graft finds
#   .ci/consumer.sh module      by MODULE.bazel, and examples/backend too
#   .ci/consumer.sh own         by WORKSPACE, with libraries of the consumer's own
#   .ci/consumer.sh bazel9      by MODULE.bazel under Bazel 9; see consumer/bazel9.sh
#
# The first three share their objects (see consumer/compile), so only the one that runs first
# compiles much. None precompiles headers, which shows that no file leans on those.
set -euo pipefail

mode="${1:-}"
if [[ ! "$mode" =~ ^(workspace|module|own|bazel9)$ ]]; then
  echo 'usage: .ci/consumer.sh workspace|module|own|bazel9' >&2
  exit 2
fi
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
libraries="$("$root/tools/environment" libraries)"
folder="$(mktemp -d)"
bazel=("$root/tools/bazel" "--output_base=$folder/output")
trap '[[ "$mode" == bazel9 ]] || "${bazel[@]}" shutdown; chmod -R u+w "$folder"; rm -rf "$folder"' EXIT

cp -R "$root/examples/consumer" "$folder/consumer"
cd "$folder/consumer"
for file in WORKSPACE MODULE.bazel; do
  text="$(<"$file")"
  text="${text/GRAFT_URL/"file://$root"}"
  text="${text/OWN_LIBRARIES/"$libraries"}"
  echo "${text/GRAFT_COMMIT/$(git -C "$root" rev-parse HEAD)}" >"$file"
done

run=(env)
rewrites() {
  "${run[@]}" bazel-bin/rewrite_text 'graph(%x: f32) { %y = aten.pow.Tensor_Scalar(%x, 2) return %y }' |
    grep -F 'aten.mul(%x, %x)'
}

targets=(//:rewrite_text //:serve)
if [[ "$mode" == bazel9 ]]; then
  "$root/.ci/consumer/bazel9.sh" "$folder"
  rewrites
  exit
elif [[ "$mode" == workspace ]]; then
  echo 'common --noenable_bzlmod' >>.bazelrc
elif [[ "$mode" == own ]]; then
  echo 'common --noenable_bzlmod' >>.bazelrc
  echo 'build --config=own' >>.bazelrc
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
  cp -R "$root/examples/backend" backend
  targets+=(//backend)
fi
cat >>.bazelrc <<END
build --strategy=CppCompile=local --dynamic_mode=off
# A sandbox hides /tmp, where graft's cache may be.
build --strategy=CppLink=local --strategy=CppArchive=local
build --modify_execution_info=CppLink=+no-cache,CppArchive=+no-cache
build --copt=-fclang-abi-compat=17
# Speed is not what this checks: no optimization, and kernels for one instruction set.
build --per_file_copt=.*@-O0,-U_FORTIFY_SOURCE --copt=-DHWY_COMPILE_ONLY_STATIC
END

objects="$("$root/tools/environment" --cache)/consumer-objects"
mkdir -p "$objects"
find "$objects" -type f -mtime +7 -delete
printf '#!/usr/bin/env bash\nexec %q %q %q "$@"\n' \
  "$root/.ci/consumer/compile" "$("$root/tools/compiler")" "$objects" >"$folder/clang"
chmod +x "$folder/clang"
flags=("--repo_env=CC=$folder/clang" --disk_cache=)

"${bazel[@]}" build "${flags[@]}" --keep_going "${targets[@]}"
rewrites
model="$root/examples/digits/model.pt2"
"${run[@]}" bazel-bin/serve "$model" | grep -Fx '[4, 10]'
if [[ "$mode" == module ]]; then
  bazel-bin/backend/backend "$model" "$folder/logs" conv_relu | grep -F 'The fault is in acme.conv_relu'
fi
dependencies="$("${bazel[@]}" cquery "${flags[@]}" 'deps(//:rewrite_text)')"
if grep -F libtorch <<<"$dependencies"; then
  echo 'the rewriter depends on LibTorch' >&2
  exit 1
fi
dependencies="$("${bazel[@]}" cquery "${flags[@]}" 'deps(//:serve)')"
if [[ "$mode" == own ]] && grep -F @graft_ <<<"$dependencies"; then
  echo "a library of graft's was used, instead of the consumer's" >&2
  exit 1
fi
