"""Which operators fuse, and which do the same work.

Each function takes a `table`: "x86", "native", "fbgemm", "qnnpack", "onednn", or a file's path.
"""

from typing import Any, NamedTuple

from graft import _arguments
from graft._library import native
from graft._model import Model, ModelLike

__all__ = ["Fusion", "FusedGroup", "are_related", "fused_groups", "reversed_fusions"]


class Fusion(NamedTuple):
    """Operators that run as one, from the last. `base_index` counts from the first."""

    operators: list[str]
    base_index: int


class FusedGroup(NamedTuple):
    """The layers of calls that run as one, and the one that the group is known by."""

    layers: list[str]
    base: str


def _table(table: _arguments.Path) -> native.PatternTable:
    return native.PatternTable.named(_arguments.encoded(table))


def reversed_fusions(table: _arguments.Path = "x86") -> list[Fusion]:
    """Returns the table's FX-style fusions, each also with an observer or a fake-quantize."""
    return [Fusion(*fusion) for fusion in _table(table).reversed_fusions()]


def fused_groups(model: ModelLike, table: _arguments.Path = "x86") -> list[FusedGroup]:
    """Splits the calls of a model's main method into groups that run as one."""
    return [FusedGroup(*group) for group in _table(table).fused_groups(Model(model)._native)]


def _spelling(operator: Any) -> str:
    return _arguments.operator_name(getattr(operator, "overloadpacket", operator))


def are_related(first: Any, second: Any, table: _arguments.Path = "x86") -> bool:
    """Returns whether two operators do the same work, as a layer and its quantized form do.

    A function is "torch.add", "aten.add" or `torch.ops.aten.add`, a module "torch.nn.Conv2d()",
    and a method ".relu".
    """
    return _table(table).are_related(_spelling(first), _spelling(second))
