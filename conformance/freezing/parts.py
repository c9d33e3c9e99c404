"""What the models of this folder and of conformance/onednn are made of."""

from typing import Any

import torch
from torch import Tensor, nn

from tools.fixtures import randomize_batch_norms

Example = tuple[nn.Module, tuple[Any, ...]]

IMAGE = (2, 4, 6, 6)


def example(
    module: nn.Module, *shapes: tuple[int, ...], dtype: str = "", statistics: str = "random"
) -> Example:
    """`module` in eval mode, with noise of those shapes as its inputs.

    The "default" statistics of a BatchNorm are the same in every channel.
    """
    if statistics == "random":
        randomize_batch_norms(module)
    inputs = tuple(torch.randn(shape) for shape in shapes)
    if dtype:
        module.to(getattr(torch, dtype))
        inputs = tuple(each.to(getattr(torch, dtype)) for each in inputs)
    return module.eval(), inputs


def layer(kind: str, rank: int, *args: Any, **kwargs: Any) -> Any:
    """layer("Conv", 2, ...) is nn.Conv2d(...)."""
    return getattr(nn, f"{kind}{rank}d")(*args, **kwargs)


class Parts(nn.Module):
    """Two convolutions, two BatchNorms and a (1, C, 1, 1) constant to wire up."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)
        self.conv2 = nn.Conv2d(4, 4, 3, padding=1)
        self.bn = nn.BatchNorm2d(4)
        self.bn2 = nn.BatchNorm2d(4)
        self.k = nn.Buffer(torch.rand(1, 4, 1, 1) + 0.5)


class WithTensor(nn.Module):
    """torch.<op>(x, constant)."""

    def __init__(self, op: str, constant: Tensor) -> None:
        super().__init__()
        self.op = getattr(torch, op)
        self.constant = constant

    def forward(self, x: Tensor) -> Tensor:
        return self.op(x, self.constant)


class WithNumber(nn.Module):
    """torch.<op>(x, number)."""

    def __init__(self, op: str, number: float) -> None:
        super().__init__()
        self.op = getattr(torch, op)
        self.number = number

    def forward(self, x: Tensor) -> Tensor:
        return self.op(x, self.number)
