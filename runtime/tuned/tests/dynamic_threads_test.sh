#!/usr/bin/env bash
# The random networks again, where OpenMP gives fewer threads than are asked for.
set -euo pipefail

export OMP_NUM_THREADS=$((2 * $(nproc) + 1))
# Else MKL lowers LibTorch's number of threads to that of the cores.
export MKL_DYNAMIC=false
# GoogleTest would write both reports to one file.
unset XML_OUTPUT_FILE

# A filter that selects no test must not pass.
run() {
  "$1" --gtest_filter="$2" | tee "$TEST_TMPDIR/log"
  grep -q 'PASSED  \] [1-9]' "$TEST_TMPDIR/log"
}

OMP_DYNAMIC=true run runtime/tuned/tests/engine_test 'RandomGraphTest.*'
OMP_THREAD_LIMIT=1 run runtime/tuned/tests/engine_test 'RandomGraphTest.*'
OMP_DYNAMIC=true run conformance/freezing/freezing_test 'DifferentialTest.*Agree'
