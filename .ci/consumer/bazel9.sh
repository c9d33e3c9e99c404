#!/usr/bin/env bash
# Under Bazel 9: analyses every public target and examples/consumer, and builds the part
# without LibTorch. Run it in a copy of the example, as .ci/consumer.sh does.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)"
prefix="$("$root/tools/environment" bazel9)"
libraries="$("$root/tools/environment" libraries)"
folder="${1:?usage: bazel9.sh SCRATCH_FOLDER}"
modules="$folder/modules"
export JAVA_HOME="$prefix/lib/jvm"
bazel=("$prefix/bin/bazel-real" "--output_user_root=$prefix/share/bazel" "--output_base=$folder/output")
trap '"${bazel[@]}" shutdown' EXIT

# put FILE TEXT: adds a line to a file of a module.
put() {
  mkdir -p "$(dirname "$modules/$1")"
  touch "$(dirname "$modules/$1")/BUILD"
  echo "$2" >>"$modules/$1"
}

# Bazel's own modules, without a registry: each has no more than Bazel loads from it.
for module in apple_support buildozer platforms protobuf rules_cc rules_java rules_license \
  rules_python rules_shell zlib; do
  put "$module/MODULE.bazel" "module(name = \"$module\")"
  echo "common --override_module=$module=$modules/$module" >>.bazelrc
done
cp -RL "$prefix"/share/bazel/install/*/platforms/{cpu,host,os,BUILD} "$modules/platforms"
chmod -R u+w "$modules"
put platforms/MODULE.bazel 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'
put rules_shell/shell/sh_binary.bzl 'sh_binary = lambda name, **_: native.filegroup(name = name)'
put rules_cc/cc/defs.bzl "$(<"$root/.ci/consumer/plain_rules_cc.bzl")"
cat >>.bazelrc <<END
common --check_direct_dependencies=off --repo_env="GRAFT_PREFIX=$libraries"
build --define=compiler="$("$root/tools/compiler") -fclang-abi-compat=17 -B$libraries/bin -w"
build --disk_cache="$("$root/tools/environment" --cache)/actions"
END

"${bazel[@]}" build --nobuild --keep_going //:serve
sed -n 's|^//|@graft//|p' "$root/public_targets.txt" | xargs "${bazel[@]}" build --nobuild --keep_going
"${bazel[@]}" build //:rewrite_text
