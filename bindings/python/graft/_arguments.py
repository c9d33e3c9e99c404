"""Checks of the arguments that several functions share."""

import os
from collections.abc import Iterable, Sequence
from typing import TypeGuard

import torch

from graft._errors import InvalidArgumentError

Path = str | os.PathLike[str]
Names = str | Iterable[str]


def is_path(value: object) -> TypeGuard[Path]:
    return isinstance(value, str | os.PathLike)


def encoded(path: Path | None) -> bytes:
    """Returns `path` as the extension module takes it: empty for None."""
    if path is None:
        return b""
    result = os.fsencode(path)
    if not result or b"\0" in result:
        raise InvalidArgumentError(f"{path!r} is not a path")
    return result


def names(value: Names) -> list[str]:
    result = [value] if isinstance(value, str) else list(value)
    for name in result:
        if not isinstance(name, str):
            raise TypeError(f"expected a name, not a {type(name).__name__}")
    return result


def operator_name(operator: object) -> str:
    if not isinstance(operator, str | torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise TypeError(f"name an operator by a string or from torch.ops, not by {operator!r}")
    return str(operator)


def choice(keyword: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InvalidArgumentError(
            f"{keyword} is {value!r}, and must be one of {', '.join(map(repr, choices))}"
        )
    return value


def count(keyword: str, value: int, least: int = 1) -> int:
    if not isinstance(value, int) or not least <= value < 2**31:
        raise InvalidArgumentError(
            f"{keyword} is {value!r}, and must be an integer from {least} to {2**31 - 1}"
        )
    return value
