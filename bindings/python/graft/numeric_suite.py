"""The tensors of a float model and of its quantized form, side by side.

`graft.compare` gives their statistics, in constant memory.
"""

from typing import Any, NamedTuple

import torch

from graft import _arguments, _data
from graft._library import native
from graft._model import Model, ModelLike

__all__ = ["Pair", "compare_weights", "shadow_outputs"]


class Pair(NamedTuple):
    """One tensor in the float model, and in the other one as real numbers."""

    reference: torch.Tensor
    other: torch.Tensor


def compare_weights(reference: ModelLike, other: ModelLike) -> dict[str, Pair]:
    """Returns a copy of each weight that the models share, by its name in the state dict."""
    pairs = native.compare_weights(Model(reference)._native, Model(other)._native)
    return {name: Pair(first, second) for name, first, second in pairs}


def shadow_outputs(
    reference: ModelLike, other: ModelLike, inputs: Any, *, types: _arguments.Names = ()
) -> dict[str, list[Pair]]:
    """Calls `other` once, and runs each layer's float form on the same input as the layer.

    Args:
        reference: The float model.
        other: Its quantized form.
        inputs: One call.
        types: Only layers of these operators or classes: "conv2d", "torch.nn.Linear".

    Returns:
        For each layer, by name, the outputs of each time that it ran.
    """
    second = Model(other)._native
    call = _data.one_call(second, inputs) or []
    outputs: dict[str, list[Pair]] = {}
    for name, *pair in native.shadow_outputs(
        Model(reference)._native, second, call, _arguments.names(types)
    ):
        outputs.setdefault(name, []).append(Pair(*pair))
    return outputs
