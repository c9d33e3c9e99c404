#!/usr/bin/env bash
# Follows the manual's page on finding a fault, and checks what it says is printed.
set -euo pipefail

runfiles="$PWD"
PATH="$runfiles/tools/graft:$PATH"
python="$GRAFT_PREFIX/bin/python"
cd "$TEST_TMPDIR"
ln -s "$runfiles/examples" examples

blocks() { awk -v start="\`\`\`$1" '/^```/ { inside = $0 == start; next } inside' "$runfiles/docs/debugging.md"; }
# The last digits depend on the processor.
steady() { sed -E 's/(\.[0-9]{2})[0-9]+/\1/g'; }

{
  blocks sh | bash # Its first command fails, as the page says.
  blocks python | "$python"
} >printed
diff <(blocks text | steady) <(steady <printed)

blocks py >has_nan.py
status=0
"$python" has_nan.py small.pt2 2>errors || status=$?
[[ "$status" == 1 ]] && ! grep Traceback errors || exit 1

graft rewrite examples/digits/model.pt2 --rules examples/debugging/device.rules -o no.pt2 --json >rewrite.json || true
graft bench examples/digits/model.pt2 --inputs examples/digits/test.safetensors --threads 2 --runs 1 \
  --trace trace.json --profile --json >bench.json
"$python" - <<'END'
import json

culprit = json.load(open("rewrite.json"))["culprit"]
assert (culprit["rule"], culprit["layer"]) == ("relu_to_relu6", "block2.relu@1"), culprit

events = json.load(open("trace.json"))["traceEvents"]
tracks = {each["args"]["name"]: each["tid"] for each in events if each["name"] == "thread_name"}
assert list(tracks) == ["caller", "worker 1"], tracks
slices = {name: [e for e in events if e["ph"] == "X" and e["tid"] == tid] for name, tid in tracks.items()}
for track in slices.values():
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-4 for a, b in zip(track, track[1:])), track
steps = json.load(open("bench.json"))["profile"]["steps"]
assert {each["args"]["step"] for each in slices["caller"]} == set(range(len(steps)))
assert "block2.conv1" in [each["name"] for each in slices["caller"]]
END
