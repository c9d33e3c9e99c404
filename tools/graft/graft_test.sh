#!/usr/bin/env bash
# Runs the command as a user would: the README's examples, then its contract on bad input.
set -euo pipefail

runfiles="$PWD"
PATH="$runfiles/tools/graft:$PATH"
cd "$TEST_TMPDIR"
ln -s "$runfiles/examples" examples
model=examples/digits/model.pt2

fail() {
  echo "FAILED: $*" >&2
  cat out err >&2
  exit 1
}

# expect STATUS TEXT ARGUMENTS...: the exit status, and a text in what is printed.
expect() {
  local wanted="$1" text="$2" status=0
  shift 2
  graft "$@" >out 2>err || status=$?
  ((status == wanted)) || fail "graft $* gave status $status instead of $wanted"
  grep -qF -- "$text" out err || fail "graft $* did not say: $text"
  if ((status == 1)); then
    [[ "$(wc -l <err)" == 1 && ! -s out ]] || fail "graft $* did not fail with one line"
  fi
}

# Without -r, `read` joins continued lines.
commands=0
# shellcheck disable=SC2162
while read line; do
  [[ "$line" == "graft "* ]] || continue
  bash -c "$line" >out 2>err </dev/null || fail "README: $line"
  commands=$((commands + 1))
done < <(awk '/^```/ { inside = $0 == "```sh" } inside' "$runfiles/README.md")
((commands >= 5)) || fail "the README has only $commands commands"

for command in bench compare diff freeze inspect match mode optimize quantize reduce rewrite run; do
  expect 0 "Example: graft $command" "$command" --help
done
expect 0 LibTorch --version

expect 0 '"aten.batch_norm": 6' inspect $model --json
expect 0 '"fold_conv_batch_norm": 6' optimize $model -o "é o.pt2" --json
expect 0 '"aten.conv2d": 6' inspect "é o.pt2" --json
! grep -q batch_norm out || fail "a BatchNorm is left"
expect 0 saved optimize $model -o again.pt2
cmp "é o.pt2" again.pt2 || fail "two runs saved different bytes"
expect 0 'Switched to train mode' mode train $model -o train.pt2
expect 0 'switched to eval mode (batch_norm: 6' optimize train.pt2 -o eval.pt2
expect 0 '"bf16": ' inspect again.pt2 --plan --precision bf16 --json
expect 0 convolution inspect again.pt2 --plan
expect 0 '"median_ms"' bench again.pt2 --runs 2 --profile --json
expect 0 'f32[500,10]' run again.pt2 --inputs examples/digits/test.safetensors --engine reference
expect 0 'its weight is not constant' freeze $model -o kept.pt2 --preserve conv1 --explain
expect 0 '"aten.batch_norm": 1' inspect kept.pt2 --json
expect 0 '"rules": {}' freeze $model -o unfolded.pt2 --no-fold --json
expect 0 '"fuse_cudnn_conv_relu": 6' optimize $model -o cuda.pt2 --target cuda --json

echo precious >kept
head -c 5000 $model >truncated.pt2
expect 1 missing.pt2 optimize missing.pt2 -o kept
expect 1 truncated.pt2 optimize truncated.pt2 -o kept
expect 1 safetensors optimize examples/digits/test.safetensors -o kept
expect 1 images optimize $model -o kept --inputs examples/digits/labels.safetensors
expect 1 images inspect $model --inputs examples/digits/labels.safetensors
expect 1 "cannot preserve 'conv9'" freeze $model -o kept --preserve conv9
expect 1 no-folder optimize $model -o no-folder/out.pt2
expect 1 missing.so run $model --op-library missing.so
[[ "$(cat kept)" == precious ]] || fail "a failed command touched its output"

# No output replaces an input of another kind, or another output.
mkdir -p data/more
cp $model m.pt2
cp examples/digits/test.safetensors data/more/a.bin
chmod u+w m.pt2 data/more/a.bin
ln -s m.pt2 link
ln m.pt2 hard
ln -s new.pt2 dangling
for spelling in m.pt2 ./data/../m.pt2 "$PWD/m.pt2" link hard; do
  expect 2 "read as MODEL" run m.pt2 --output "$spelling"
done
expect 2 "read as --inputs" run m.pt2 --inputs data/more/a.bin --output data/more/a.bin
expect 2 "read as --op-library" run m.pt2 --op-library kept --output kept
expect 2 "read as --inputs" optimize m.pt2 --inputs kept -o kept
expect 2 "read as --rules" rewrite m.pt2 --rules kept -o kept
expect 2 "read as --pattern" rewrite m.pt2 --pattern kept --replacement link -o kept
expect 2 "read as --replacement" rewrite m.pt2 --pattern link --replacement kept -o kept
expect 2 "read as MODEL" calibrate m.pt2 --calibration data -o link
expect 2 "read as --calibration" quantize m.pt2 --calibration data -o data/more/a.bin
for option in --validation --statistics --recipe --patterns; do
  expect 2 "read as $option" quantize m.pt2 --dynamic "$option" kept -o kept
done
expect 2 "read as MODEL" quantize m.pt2 --dynamic --save-recipe m.pt2 -o new.pt2
expect 2 "written for --save-recipe" quantize m.pt2 --dynamic --save-recipe dangling -o ./new.pt2
expect 2 "read as FLOAT" compare m.pt2 again.pt2 --html link
expect 2 "read as OTHER" compare again.pt2 m.pt2 --html link
expect 2 "read as --inputs" compare m.pt2 again.pt2 --inputs data --html data/more/a.bin
cmp m.pt2 $model || fail "a refused command touched the model"
expect 0 saved optimize m.pt2 -o link --mmap
cmp m.pt2 again.pt2 || fail "a model was not replaced by its optimized form"

# A folder is a stream of calls in one session.
decoder="$runfiles/runtime/tuned/tests/testdata/gpt2.pt2"
calls="$runfiles/runtime/tuned/tests/testdata/calls"
expect 0 '0 to 23' inspect "$decoder"
expect 0 '"libtorch_share": 0' inspect "$decoder" --plan --json
expect 0 '"calls_ms"' bench "$decoder" --inputs "$calls" --profile --json
expect 2 --runs bench "$decoder" --inputs "$calls" --runs 3
expect 0 2.safetensors run "$decoder" --inputs "$calls" --output "é results/"
expect 0 'f32[1,32]' run "$decoder" --inputs "$calls/2.safetensors" --output alone.safetensors
! cmp -s alone.safetensors "é results/2.safetensors" || fail "the first call left no state"
cp -RL "$calls" stream
chmod -R u+w stream
expect 2 "overwrite an input" run "$decoder" --inputs stream --output stream
expect 2 "needs a folder" run "$decoder" --inputs stream --output kept
cp stream/1.safetensors stream/1.SAFETENSORS
expect 1 "rename one" run "$decoder" --inputs stream --output unfinished
rm stream/1.SAFETENSORS
cp "$calls/../past_the_end.safetensors" stream/3.safetensors
expect 1 "3.safetensors: layer" run "$decoder" --inputs stream --output unfinished
[[ ! -e unfinished && -z "$(compgen -G '.graft-*')" ]] || fail "a failed stream left files"
[[ "$("$runfiles/examples/generate/generate" "$decoder" 5 3 4 | wc -w)" == 5 ]] ||
  fail "the example did not generate five tokens"

named="$runfiles/model/pt2/testdata/programs/named_outputs.pt2"
expect 0 '"key": "1.cos"' run "$named" --output named.safetensors --json
grep -qaF '"__metadata__":{"1":"1.sin","2":"1.cos"}' named.safetensors || fail "no keys were saved"
expect 0 18446744073709551615 run "$runfiles/model/pt2/testdata/programs/unsigned.pt2"

expect 2 --output optimize $model
expect 2 --runs bench $model --runs 0
expect 2 --engine run $model --engine fast
expect 2 --precision run $model --precision bf16 --engine reference
expect 2 --precision bench $model --precision bf16 --no-onednn
expect 2 frobnicate frobnicate
