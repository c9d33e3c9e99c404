#!/usr/bin/env bash
set -euo pipefail

PATH="$PWD/tools/graft:$PATH" OMP_NUM_THREADS=1 \
  exec "$GRAFT_PREFIX/bin/python" tools/graft/models/reduce_test.py "$@"
