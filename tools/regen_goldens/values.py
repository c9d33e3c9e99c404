"""Python values as Datum messages, and how two of them differ."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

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


def differences(expected: Any, actual: Any, tolerance: float, where: str) -> Iterator[str]:
    """Compares as the Call step says, and gives a line for each difference."""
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


def tensor_difference(expected: torch.Tensor, actual: torch.Tensor, tolerance: float) -> str:
    """Empty if the two agree."""
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return f"{expected.dtype}{list(expected.shape)} against {actual.dtype}{list(actual.shape)}"
    if expected.is_floating_point():
        finite = expected.double().nan_to_num(0, 0, 0).abs()
        share = max(tolerance, 4 * torch.finfo(expected.dtype).eps)
        allowed = share * finite.max().item() if expected.numel() > 0 else 0
        wrong = ~actual.double().isclose(expected.double(), rtol=0, atol=allowed, equal_nan=True)
    else:
        wrong = expected != actual
    if not wrong.any():
        return ""
    first = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{int(wrong.sum())} of {wrong.numel()} values differ, first at {list(first)}: "
        f"{expected[first].item():.7g} against {actual[first].item():.7g}"
    )
