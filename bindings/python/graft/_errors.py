"""What graft raises, and what it warns with."""

import os
import re
import sys
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graft._model import Model
    from graft._reports import Report


class Error(RuntimeError):
    """A job or a call failed. The message has the cause and, if there is one, the remedy."""


class InvalidArgumentError(Error, ValueError):
    """An input, a setting or a rule does not suit the model."""


class NotFoundError(Error, LookupError):
    """A layer, a method or an operator does not exist."""


class MissingFileError(NotFoundError, FileNotFoundError):
    """A file does not exist."""


class FileAccessError(Error, PermissionError):
    """A file may not be read or written."""


class DamagedFileError(Error):
    """A file is cut short, or is not what it claims to be."""


class UnsupportedError(Error, NotImplementedError):
    """The model uses something that graft does not support."""


class LimitError(Error):
    """Memory ran out, or the model is beyond one of graft's stated limits."""


class CheckError(Error):
    """A result missed its numeric check or its budget.

    Attributes:
        report: What the job found.
        model: The quantized model that missed it, for `compare`. None for other jobs.
    """

    def __init__(
        self, message: str, report: "Report | None" = None, model: "Model | None" = None
    ) -> None:
        super().__init__(message)
        self.report = report
        self.model = model

    def __reduce__(self) -> tuple[type["CheckError"], tuple[str]]:
        return type(self), (str(self),)


class GraftWarning(UserWarning):
    """Something that did not stop a job, but that bears on its result."""


class FallbackWarning(GraftWarning):
    """`torch.compile` left a graph with PyTorch."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "OUT_OF_RANGE": InvalidArgumentError,
    "NOT_FOUND": NotFoundError,
    "PERMISSION_DENIED": FileAccessError,
    "DATA_LOSS": DamagedFileError,
    "UNIMPLEMENTED": UnsupportedError,
    "RESOURCE_EXHAUSTED": LimitError,
}

# The libraries' messages name the command's flags.
_KEYWORDS = {
    "--no-verify saves": "verify=False returns",
    "--no-verify": "verify=False",
    "--min-sqnr DB": "min_sqnr=DB",
    "--calibration DATA": "calibration=DATA",
    "--explain": "explain=True",
    "--exact": "exact=True",
    "--once": "once=True",
    "--dynamic": "dynamic=True",
    "--float16": "float16=True",
    "--effort best": 'effort="best"',
    "--all": "report.layers",
    "`graft compare`": "graft.compare",
} | {
    f"--{name}": name.replace("-", "_") + "="
    for name in (
        *("assume", "budget", "calibration", "drop", "group-size", "inputs", "keep", "keep-float"),
        *("max-rounds", "max-steps", "metric-output", "min-sqnr", "patterns", "preserve"),
        *("smoothing", "validation", "weights"),
    )
}
_FLAG = re.compile(
    rf"(?<!\S)({'|'.join(map(re.escape, sorted(_KEYWORDS, key=len, reverse=True)))})(?![\w-])"
)


def in_python_terms(message: str) -> str:
    return _FLAG.sub(lambda flag: _KEYWORDS[flag[0]], message)


def from_status(code: str, message: str) -> Error:
    kind = _BY_CODE.get(code, Error)
    if kind is NotFoundError and "no such file" in message.lower():
        kind = MissingFileError
    return kind(in_python_terms(message))


def warn(message: str, category: type[GraftWarning] = GraftWarning) -> None:
    """Warns on behalf of whoever called graft."""
    level, frame = 1, sys._getframe()
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    warnings.warn(in_python_terms(message), category, stacklevel=level)
