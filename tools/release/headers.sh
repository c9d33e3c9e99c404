#!/usr/bin/env bash
# Copies the headers that graft's C++ headers include.
#
#   tools/release/headers.sh THIRD_PARTY_FOLDER LIBTORCH_FOLDER
set -euo pipefail

include="$("$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../environment" libraries)/include"
third_party="${1:?usage: headers.sh THIRD_PARTY_FOLDER LIBTORCH_FOLDER}"
libtorch="${2:?usage: headers.sh THIRD_PARTY_FOLDER LIBTORCH_FOLDER}"

mkdir -p "$third_party" "$libtorch"
cp -RL "$include"/{ATen,c10,caffe2,fmt,torch} "$libtorch"
cp -RL "$include"/{absl,nlohmann,utf8_range.h,utf8_validity.h} "$third_party"
cp -RL "$include/google" "$third_party/graft_google"
rm -r "$third_party/graft_google/protobuf/compiler"

# The namespaces that private_libraries.sh gives their symbols. protobuf's folder is renamed too,
# so that it hides no other. graft's generated headers, which lie beside these, name both.
sed -i 's/^\(#define ABSL_OPTION_INLINE_NAMESPACE_NAME\) /\1 graft_/' "$third_party/absl/base/options.h"
find "$third_party/graft_google" "$third_party/../graft" -type f \
  \( -path '*/graft_google/*' -o -name '*.pb.h' \) -exec sed -i -E \
  's/\bgoogle::/graft_&/g; s/\b(namespace |include ["<])google\b/\1graft_google/' {} +

# They come before any other copy, with -I, and must still give a program no warnings.
find "$third_party" \( -name '*.h' -o -name '*.hpp' \) -exec sed -i '1i #pragma GCC system_header' {} +
