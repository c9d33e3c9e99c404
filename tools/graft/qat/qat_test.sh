#!/usr/bin/env bash
set -euo pipefail

PATH="$PWD/tools/graft:$PATH" PYTHONPATH="$PWD" OMP_NUM_THREADS=1 \
  exec "$GRAFT_PREFIX/bin/python" tools/graft/qat/qat_test.py "$@"
