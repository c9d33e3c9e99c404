#!/usr/bin/env bash
# Checks that what an operator means has one owner. In freezing, the quantizer, the Numeric Suite
# and the engine, a file asks ir/traits.h, ops/ or the pattern table, and has no list of operators,
# unless they are those that it implements. And only ir/traits.cc strips an in-place underscore.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# A list is more operators than this in one statement, or in one file.
readonly most_in_statement=2 most_in_file=5
readonly implementers=(
  'freezing/module/*' # TorchScript's fenced part.
  freezing/passes/{constant_folding,fold_arithmetic,fuse_cudnn,guard,linear_layout,remove_identities}.cc
  freezing/passes/raise_int8_products.cc
  'numeric_suite/unfusing/*'
  quantizer/qat/fake_quantization.cc
  'runtime/tuned/operators/*'
  'workflows/check/*' # It makes up calls of the operators that it names.
)
status=0

# Bare names count too, if they are ATen's and do not name an argument.
aten="$({
  sed -En 's/^aten::([A-Za-z0-9_]+).*/\1/p' ir/core_schemas.txt
  grep -v '^[[#]' ir/traits.txt | tr ' ' '\n'
} | grep .)"
lists_in() {
  sed -E '/^#include/d; s|//.*||; s/\b(arg|has|Ints|Number|IndexOf)\("[a-z_]+"//g' "$1" |
    tr '\n' ' ' | grep -oE '"([^"\\]|\\.)*"|;' | tr -d '"' |
    awk -v aten="$aten" -v most_in_statement="$most_in_statement" -v most_in_file="$most_in_file" '
      function report(set, most, name, count, text) {
        for (name in set) { ++count; text = text " " name }
        if (count > most) print text
      }
      BEGIN { for (i = split(aten, names, "\n"); i > 0; --i) known[names[i]] }
      $0 == ";" { report(statement, most_in_statement); delete statement; next }
      {
        bare = 1
        for (i = 1; i <= NF; ++i) bare = bare && ($i in known)
        for (i = 1; i <= NF; ++i) {
          if (!bare && $i !~ /^(aten|prim|quantized(_decomposed)?|higher_order)\.[A-Za-z_]/) continue
          name = $i
          if (sub(/^aten\./, "", name)) sub(/\..*/, "", name)
          statement[name]; file[name]
        }
      }
      END { report(file, most_in_file) }'
}

while read -r file; do
  lists="$(lists_in "$file" || true)"
  [[ -n "$lists" ]] || continue
  echo "$file has a list of operators of its own:$lists" >&2
  status=1
done < <(git ls-files -- {freezing,quantizer,numeric_suite,runtime/tuned,weights,workflows}/'*'.{cc,h} \
  "${implementers[@]/#/:!}" ':!*_test.*' ':!*/testing/*' ':!*/tests/*')

# Layer names drop every underscore, and Python's `and_` works on nothing in place.
if git grep -nE '(Strip|Consume)Suffix\(.*"_"\)' -- '*.cc' '*.h' ':!ir/traits.cc' ':!ir/layers.cc' \
  ':!model/torchscript/graph_writer.cc' >&2; then
  echo 'use FunctionalName() of ir/traits.h' >&2
  status=1
fi
exit "$status"
