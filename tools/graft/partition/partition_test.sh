#!/usr/bin/env bash
# Runs the manual's command, has stock PyTorch play the device, and compares what that logged.
set -euo pipefail

runfiles="$PWD"
PATH="$runfiles/tools/graft:$PATH"
cd "$TEST_TMPDIR"
ln -s "$runfiles/examples" examples
model=examples/digits/model.pt2
inputs=examples/digits/test.safetensors

# expect STATUS PATTERN ARGUMENTS...: the exit status, and a line of what is printed.
expect() {
  local wanted="$1" pattern="$2" status=0
  shift 2
  graft "$@" >out 2>&1 || status=$?
  if ((status != wanted)) || ! grep -qE -- "$pattern" out; then
    echo "FAILED: graft $* gave status $status, or did not say: $pattern" >&2
    cat out >&2
    exit 1
  fi
}

manual="$runfiles/docs/partition.md"
diff <(awk '/^```/ { if (inside) exit; inside = $0 == "```text"; next } inside' "$manual") \
  <(bash -c "$(grep -m1 '^graft partition' "$manual")")

mkdir logs
"$GRAFT_PREFIX/bin/python" "$runfiles/tools/graft/partition/be_the_device.py" \
  $model regions $inputs logs/test.safetensors
expect 0 '^block2.relu@1 .* (1[0-9][0-9]|300)\.[0-9] ' compare $model --logged logs --inputs $inputs
expect 0 '^fc .* [12][0-9]\.[0-9] ' compare $model --logged logs --inputs $inputs --html page.html
expect 0 '"output_sqnr_db": [12][0-9]\.' compare $model --logged logs --inputs $inputs --json
expect 1 'layer fc: .*f32\[10,500\]' compare $model --logged transposed.safetensors --inputs $inputs
expect 1 'one file for each call' compare $model --logged logs --inputs examples/digits/calibration
expect 2 'neither OTHER' compare $model $model --logged logs
expect 2 'OTHER is required without' compare $model

expect 0 '"reason": "aten.adaptive_avg_pool2d.default is not' partition $model --patterns x86 -o x86 --json
expect 0 'does not call aten.conv2$' partition $model --supported conv2,aten::linear -o typo
expect 1 missing partition $model --patterns missing -o none
expect 2 'is required' partition $model -o none
expect 2 'would replace it' partition regions/region_0.pt2 --supported relu -o regions
[[ ! -e none ]]
