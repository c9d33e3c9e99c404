"""Nests a call's results as the original module did."""

import collections
import functools
from collections.abc import Callable
from typing import Any

from torch.utils import _pytree as pytree

from graft._errors import warn
from graft._library import native

Nest = Callable[[list[Any]], Any]


@functools.cache
def named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """The class of a TorchScript named tuple. The extension module calls this."""
    return collections.namedtuple(name, fields, rename=True)


def _plainly(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def nesting_of(model: native.Model) -> Nest:
    text = model.result_spec()
    if not text:
        return _plainly
    try:
        spec = pytree.treespec_loads(text)
    except (NotImplementedError, KeyError) as error:
        warn(
            "the results come as a dict, since the model returns a class that PyTorch does not "
            f"know ({error}); import or register that class first"
        )
        return functools.partial(_by_key, model)
    return _plainly if spec.is_leaf() else spec.unflatten


def _by_key(model: native.Model, results: list[Any]) -> dict[str | int, Any]:
    keys = model.result_keys(results)
    return {keys[index] or index: result for index, result in enumerate(results)}
