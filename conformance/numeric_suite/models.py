"""Models for the Numeric Suite. Those of PyTorch's tests keep their layers' names."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from tools.fixtures import randomize_batch_norms

Built = tuple[nn.Module, tuple[Tensor, ...]]


def _chain(inputs: Tensor, **layers: nn.Module) -> Built:
    return nn.Sequential(OrderedDict(layers)).eval(), (inputs,)


def conv(ending: str = "none", trained: bool = False) -> Built:
    layers: dict[str, nn.Module] = {"conv": nn.Conv2d(3, 5, 3, bias=False)}
    if "bn" in ending:
        layers["bn"] = nn.BatchNorm2d(5)
    if "relu" in ending:
        layers["relu"] = nn.ReLU(inplace=True)
    module, inputs = _chain(torch.rand(1, 3, 6, 6), **layers)
    if trained:
        randomize_batch_norms(module)
    return module, inputs


def linear() -> Built:
    return _chain(torch.rand(2, 5), fc1=nn.Linear(5, 5))


def similar_names() -> Built:
    """PyTorch drops the dots from names, and so takes `fc.1` for `fc1`."""
    pair = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6))
    return _chain(torch.randn(8, 6), fc=pair, fc1=nn.Linear(6, 6))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 4, num_layers=2, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


def recurrent() -> Built:
    return Recurrent().eval(), (torch.randn(5, 2, 3),)


class GatedBlock(nn.Module):
    """A block of MobileNetV3, whose Hardswish overwrites the convolution's result."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)
        self.bn = nn.BatchNorm2d(4)
        self.act = nn.Hardswish(inplace=True)
        self.gate = nn.Conv2d(4, 4, 1)
        self.squash = nn.Hardsigmoid()
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        y = self.act(self.bn(self.conv(x)))
        return self.relu(y * self.squash(self.gate(y)) + x)


def gated_block() -> Built:
    module = GatedBlock().eval()
    randomize_batch_norms(module)
    return module, (torch.randn(2, 4, 8, 8),)
