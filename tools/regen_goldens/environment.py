"""The environment that makes PyTorch repeat itself."""

import os
import sys

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # The same kernels on every processor, as far as each library allows.
    "ATEN_CPU_CAPABILITY": "default",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "MKL_CBWR": "COMPATIBLE",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def pin() -> None:
    """Starts this program again in that environment, unless it is in it."""
    if not _ENVIRONMENT.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **_ENVIRONMENT})
