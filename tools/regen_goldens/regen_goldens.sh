#!/usr/bin/env bash
# Runs the tool from the source tree, which is where the goldens are written.
set -euo pipefail

cd "${BUILD_WORKING_DIRECTORY:?use tools/bazel run //tools/regen_goldens}"
exec "$BUILD_WORKSPACE_DIRECTORY/tools/python" -m tools.regen_goldens "$@"
