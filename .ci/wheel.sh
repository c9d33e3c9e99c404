#!/usr/bin/env bash
# Builds the wheel, installs it in a new environment outside the checkout, and tests it there.
#
#   .ci/wheel.sh           with the pinned PyTorch, from conda-forge
#   .ci/wheel.sh VERSION   with that PyTorch from PyPI, which takes 6 GB, and by `git+file://`.
#                          A minor version other than the pinned one compiles graft again.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
libraries="$("$root/tools/environment" libraries)"
folder="$(mktemp -d)"
trap 'rm -rf "$folder"' EXIT
cd "$folder"

unset PYTHONPATH
export PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# On a busy machine, an idle OpenMP thread must not spin.
export OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0
python="$folder/environment/bin/python"
pip() { "$python" -m pip --quiet "$@"; }

if (($# == 0)); then
  "$libraries/bin/python" -m venv --system-site-packages --without-pip environment
  pip wheel --no-deps --wheel-dir wheels "$root"
  graft=(wheels/*.whl)
else
  python3 -m venv environment
  pip install "torch==$1" torchvision safetensors
  graft=("git+file://$root")
fi
pip install --requirement "$root/third_party/environments/wheel.pip.txt" "${graft[@]}"

# Every library that the wheel has must come from the wheel.
LD_DEBUG=libs "$python" -c 'import graft' 2>loaded
grep -q 'calling init: .*/environment/.*/libgraft_dnnl' loaded
if grep -E 'calling init: .*/lib(dnnl|hwy)\.so' loaded; then
  echo "the wheel loads libraries from the build's cache" >&2
  exit 1
fi

"$python" -m pytest --quiet -p no:cacheprovider --show-capture=no "$root/bindings/python/tests"
# The migration page makes TorchScript, which the newest PyTorch cannot.
(($# > 0)) || "$root/.ci/manual.sh" "$python"
