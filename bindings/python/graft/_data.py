"""Reads a user's batches as calls of a model, with their labels."""

import contextlib
import dataclasses
import pathlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch.utils import _pytree as pytree

from graft import _arguments
from graft._errors import Error, InvalidArgumentError
from graft._library import native
from graft._model import scratch_folder
from graft._progress import Callback

Data: TypeAlias = Iterable[Any] | _arguments.Path
# The graph's inputs, and the labels or None.
Call: TypeAlias = tuple[list[Any], Any]

_LABEL_KEYS = ("labels", "label")
# Calls beyond this many bytes wait in files.
MEMORY_BYTES = 1 << 30


def _readings(batch: Any) -> Iterator[tuple[tuple[Any, ...], dict[str, Any], Any]]:
    """Yields each (args, kwargs, labels) that `batch` may stand for, the likeliest first."""
    if isinstance(batch, Mapping):
        labels = next((batch[key] for key in _LABEL_KEYS if key in batch), None)
        rest = {key: value for key, value in batch.items() if key not in _LABEL_KEYS}
        for inputs in (dict(batch), rest):
            yield (), inputs, labels
            yield (inputs,), {}, labels
    elif isinstance(batch, tuple | list):
        yield tuple(batch), {}, None
        yield (batch,), {}, None
        if len(batch) > 1:
            yield tuple(batch[:-1]), {}, batch[-1]
        if len(batch) == 2 and isinstance(batch[0], Mapping):
            yield (), dict(batch[0]), batch[1]
        elif len(batch) == 2 and isinstance(batch[0], tuple | list):
            yield tuple(batch[0]), {}, batch[1]
    else:
        yield (batch,), {}, None


def bind(model: native.Model, batch: Any) -> Call:
    """Returns the first reading of `batch` that the model takes."""
    misfit: Exception | None = None
    mismatch: Error | None = None
    for args, kwargs, labels in _readings(batch):
        try:
            inputs = model.bind(args, kwargs)
        except (Error, TypeError) as error:
            misfit = misfit or error
            continue
        try:
            model.check(inputs)
        except Error as error:
            mismatch = error  # It says more than that another reading does not fit.
            continue
        return inputs, labels
    raise InvalidArgumentError(str(mismatch or misfit))


def one_call(model: native.Model, inputs: Any) -> list[Any] | None:
    """Returns the graph's inputs for one batch, or for a tensor file."""
    if inputs is None:
        return None
    if _arguments.is_path(inputs):
        return model.read_inputs(_arguments.encoded(inputs))
    return bind(model, inputs)[0]


class _Calls(Sequence[Call]):
    """Calls in memory and, once there are too many, in files."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._folder = folder
        self._calls: list[Call | pathlib.Path] = []
        self._bytes = 0

    def add(self, call: Call, copy: bool) -> None:
        if copy:
            call = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), call)
            leaves = pytree.tree_leaves(call)
            self._bytes += sum(leaf.nbytes for leaf in leaves if isinstance(leaf, torch.Tensor))
        if self._bytes <= MEMORY_BYTES:
            self._calls.append(call)
        else:
            self._calls.append(path := self._folder / f"{len(self._calls)}.pt")
            torch.save(call, path)

    def __len__(self) -> int:
        return len(self._calls)

    def __getitem__(self, index: Any) -> Any:
        call = self._calls[index]
        return torch.load(call, weights_only=False) if isinstance(call, pathlib.Path) else call


class Form:
    """Where a user's batches have each input and the labels, for building more like them."""

    def __init__(self, batch: Any = None, call: Call | None = None) -> None:
        self._batch, self._call = batch, call

    def build(self, inputs: list[Any], labels: Any) -> Any:
        if self._call is None:  # The data is in files.
            parts = inputs if labels is None else [*inputs, labels]
            return parts[0] if len(parts) == 1 else tuple(parts)
        old_inputs, old_labels = self._call
        news = {
            id(old): new
            for old, new in zip(
                pytree.tree_leaves(old_inputs), pytree.tree_leaves(inputs), strict=False
            )
            if isinstance(old, torch.Tensor)
        }
        if old_labels is not None:
            news[id(old_labels)] = labels
        return _with(self._batch, news)


def _with(part: Any, news: dict[int, Any]) -> Any:
    """Returns `part` with each object in it whose id is among `news` replaced."""
    if id(part) in news:
        return news[id(part)]
    if isinstance(part, Mapping):
        return {key: _with(value, news) for key, value in part.items()}
    if isinstance(part, tuple | list):
        items = [_with(item, news) for item in part]
        return getattr(type(part), "_make", type(part))(items)
    if dataclasses.is_dataclass(part) and not isinstance(part, type):
        return dataclasses.replace(part, **_with(vars(part), news))
    return part


@dataclasses.dataclass
class Opened:
    dataset: native.Dataset | None = None
    form: Form = dataclasses.field(default_factory=Form)


def _batches(model: native.Model, data: Any) -> Iterable[Any]:
    if isinstance(data, torch.Tensor | Mapping) or hasattr(data, "__array_interface__"):
        return [data]
    if isinstance(data, tuple):  # The arguments of one call, unless each item is a call.
        try:
            for batch in data:
                bind(model, batch)
        except Error:
            return [data]
    return data


@contextlib.contextmanager
def opened(model: native.Model, data: Data | None, name: str, tell: Callback) -> Iterator[Opened]:
    """Goes through `data` once, since a job needs the same calls several times, in any order."""
    if data is None:
        yield Opened()
        return
    if _arguments.is_path(data):
        yield Opened(native.Dataset(model, _arguments.encoded(data)))
        return
    batches = _batches(model, data)
    try:
        total = len(batches)  # type: ignore[arg-type]
    except TypeError:
        total = 0
    with scratch_folder() as folder:
        calls, form = _Calls(folder), Form()
        for number, batch in enumerate(batches, 1):
            try:
                call = bind(model, batch)
            except Error as error:
                raise type(error)(f"{name}, batch {number}: {error}") from None
            if number == 1:
                form = Form(batch, call)
            # An iterator may fill the same tensor again.
            calls.add(call, copy=not isinstance(batches, list | tuple))
            tell("reading", number, total)
        if not calls:
            raise InvalidArgumentError(f"{name} has no batches; an iterator can be used only once")
        yield Opened(native.Dataset(calls), form)
