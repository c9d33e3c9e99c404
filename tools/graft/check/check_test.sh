#!/usr/bin/env bash
# Runs `graft check` as a user would, and what it prints in stock PyTorch.
set -euo pipefail

graft="$PWD/tools/graft/graft"
testdata="$PWD/workflows/check/testdata"
manual="$PWD/docs/check.md"
cd "$TEST_TMPDIR"

fail() {
  echo "FAILED: $*" >&2
  cat out err >&2
  exit 1
}

# expect STATUS TEXT ARGUMENTS...: the exit status, and a text in what is printed.
expect() {
  local wanted="$1" text="$2" status=0
  shift 2
  "$graft" check "$@" >out 2>err || status=$?
  ((status == wanted)) || fail "check $* gave status $status instead of $wanted"
  grep -qF -- "$text" out err || fail "check $* did not say: $text"
}

# shellcheck disable=SC2016 # The backticks are Markdown's.
sed -n '/^graft rules 2$/,/^```$/p' "$manual" | sed '$d' >my.rules
expect 3 'log_of_exp: refuted' --rules my.rules
sed -i 's/where dtype(%x, f32)/& assumes finite(%y), unsigned_zeros/' my.rules
expect 0 'no difference in 300 trials' --rules my.rules --trials 300 --seed 1
! grep -qi prove out || fail 'the report speaks of proof'
expect 0 '"counterexample": null' --rules my.rules --json

relu='graph(%x) { %y = aten.relu(%x)  return %y }'
expect 0 'no difference' --pattern "$relu" --replacement "$relu"
expect 3 'not tested' --pattern "$relu" --replacement "${relu/aten.relu/nowhere.relu.default}"
expect 2 'give either' --pattern "$relu"
expect 2 'no rule is named other' --rules my.rules --rule other
expect 1 'missing.rules' --rules missing.rules

expect 3 '"holds": false' --rules "$testdata/wrong.rules" --json
"${GRAFT_PREFIX:?run this with tools/bazel}/bin/python" - <<'END' || fail 'a counterexample is none'
import contextlib, io, json

for rule in json.load(open("out"))["rules"]:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(rule["counterexample"], {})
        except (IndexError, RuntimeError):
            assert rule["kind"] == "failure", rule
            print("replacement fails")
    sides = dict(line.split(" ", 1) for line in printed.getvalue().splitlines())
    assert sides["pattern"] != sides["replacement"], rule
END
