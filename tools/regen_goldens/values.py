"""Python values as Datum messages, and how two of them differ."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.testing._comparison import default_tolerances

from tools.regen_goldens.schema import Message

_DTYPE_NAMES = {
    torch.bool: "b8",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
_DTYPES = {name: dtype for dtype, name in _DTYPE_NAMES.items()}
_SCALAR_FIELDS = ((bool, "flag"), (int, "integer"), (float, "real"), (str, "text"), (bytes, "file"))


def store(value: object, datum: Message) -> None:
    datum.SetInParent()
    if isinstance(value, torch.Tensor):
        datum.tensor.dtype = _DTYPE_NAMES[value.dtype]
        datum.tensor.sizes.extend(value.shape)
        flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().reshape(-1))
        datum.tensor.data = flat.view(torch.uint8).numpy().tobytes()
    elif isinstance(value, Mapping):
        datum.dictionary.SetInParent()
        for key, item in value.items():
            store(item, datum.dictionary.items.add(name=str(key)).datum)
    elif isinstance(value, list | tuple):
        sequence = datum.list if isinstance(value, list) else datum.tuple
        sequence.SetInParent()
        for item in value:
            store(item, sequence.items.add())
    elif value is not None:
        fields = [field for kind, field in _SCALAR_FIELDS if isinstance(value, kind)]
        if not fields:
            raise TypeError(f"a golden cannot hold a {type(value).__name__}")
        setattr(datum, fields[0], value)


def restore(datum: Message) -> Any:
    match kind := datum.WhichOneof("kind"):
        case None:
            return None
        case "tensor":
            dtype = _DTYPES[datum.tensor.dtype]
            return tensor_from_bytes(datum.tensor.data, dtype).reshape(tuple(datum.tensor.sizes))
        case "dictionary":
            return {item.name: restore(item.datum) for item in datum.dictionary.items}
        case "list":
            return [restore(item) for item in datum.list.items]
        case "tuple":
            return tuple(restore(item) for item in datum.tuple.items)
        case _:
            return getattr(datum, kind)


def tensor_from_bytes(data: bytes, dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """An element may differ by atol + rtol * |expected|. None is PyTorch's term for the dtype."""

    atol: float | None = None
    rtol: float | None = None

    def limits(self, expected: torch.Tensor) -> torch.Tensor:
        rtol, atol = default_tolerances(expected.dtype)
        atol = atol if self.atol is None else self.atol
        rtol = rtol if self.rtol is None else self.rtol
        return atol + rtol * expected.double().nan_to_num(0, 0, 0).abs()


@dataclasses.dataclass(frozen=True)
class Drift:
    """How far PyTorch's own answers may be from one processor to the next."""

    share: float  # Of a tensor's largest magnitude; at least a few roundings of its dtype.

    def limits(self, expected: torch.Tensor) -> torch.Tensor:
        share = max(self.share, 4 * torch.finfo(expected.dtype).eps)
        return share * expected.double().nan_to_num(0, 0, 0).abs().max()


def tolerance_of(call: Message) -> Tolerance:
    """What a Call step states."""
    both = call.tolerance if call.HasField("tolerance") else None
    terms = (getattr(call, name) if call.HasField(name) else both for name in ("atol", "rtol"))
    return Tolerance(*terms)


def differences(
    expected: Any, actual: Any, tolerance: Tolerance | Drift | float, where: str
) -> Iterator[str]:
    """Gives a line for each difference. A number is both terms of a Tolerance."""
    if isinstance(tolerance, float | int):
        tolerance = Tolerance(tolerance, tolerance)
    if isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
        if difference := tensor_difference(expected, actual, tolerance):
            yield f"{where}: {difference}"
    elif isinstance(expected, float) and isinstance(actual, float):
        pair = torch.tensor([expected, actual], dtype=torch.float64)
        if tensor_difference(pair[0], pair[1], tolerance):
            yield f"{where}: {expected} against {actual}"
    elif isinstance(expected, Mapping) and isinstance(actual, Mapping):
        if list(expected) != list(actual):
            yield f"{where}: keys {list(expected)} against {list(actual)}"
        for key in [key for key in expected if key in actual]:
            yield from differences(expected[key], actual[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        if len(expected) != len(actual):
            yield f"{where}: {len(expected)} elements against {len(actual)}"
        for index, (left, right) in enumerate(zip(expected, actual, strict=False)):
            yield from differences(left, right, tolerance, f"{where}[{index}]")
    elif type(expected) is not type(actual) or expected != actual:
        yield f"{where}: {expected!r} against {actual!r}"


def tensor_difference(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance | Drift
) -> str:
    """Empty if the two agree."""
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return f"{expected.dtype}{list(expected.shape)} against {actual.dtype}{list(actual.shape)}"
    if expected.is_floating_point() and expected.numel() > 0:
        left, right = expected.double(), actual.double()
        same = (left == right) | (left.isnan() & right.isnan())
        wrong = ~(same | ((left - right).abs() <= tolerance.limits(expected)))
    else:
        wrong = expected != actual
    if not wrong.any():
        return ""
    first = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{int(wrong.sum())} of {wrong.numel()} values differ, first at {list(first)}: "
        f"{expected[first].item():.7g} against {actual[first].item():.7g}"
    )
