"""Loads the extension module, if it suits the PyTorch that is installed."""

import torch

from graft import _abi
from graft._build import TORCH_VERSION, VERSION


def _unsuitable(cause: str) -> ImportError:
    return ImportError(
        f"graft {VERSION} was built for PyTorch {TORCH_VERSION}, and PyTorch "
        f"{torch.__version__} is installed: {cause}. Install PyTorch "
        f"{_abi.series(TORCH_VERSION)} from PyPI or conda-forge, or install graft again from its "
        "source, which builds it for the PyTorch that you have.",
        name="graft",
    )


if _abi.series(str(torch.__version__)) != _abi.series(TORCH_VERSION):
    raise _unsuitable("each minor version has its own C++ ABI")
if not torch.compiled_with_cxx11_abi():
    raise _unsuitable("that build has the C++ library's old ABI (_GLIBCXX_USE_CXX11_ABI=0)")
try:
    import graft._native as native
except ImportError as error:
    raise _unsuitable("graft's extension module does not load with that build") from error

__all__ = ["native"]
