"""Small models with each kind of layer that is quantized."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from tools import fixtures

Built = tuple[nn.Module, tuple[Any, ...]]


def _built(module: nn.Module, *sizes: int) -> Built:
    fixtures.randomize_batch_norms(module)
    return module.eval(), (torch.randn(*sizes),)


def linear() -> Built:
    return _built(nn.Sequential(nn.Linear(12, 5)), 4, 12)


def padded(padding: str) -> Built:
    def conv() -> nn.Module:
        if padding in ("same", "valid"):
            return nn.Conv2d(3, 3, (2, 3), padding=padding)
        return nn.Conv2d(3, 3, 3, padding=1, padding_mode=padding)

    return _built(nn.Sequential(conv(), nn.ReLU(), conv()), 2, 3, 6, 6)


def convolution(kind: str) -> Built:
    layer, *sizes = {
        "one_dimension": (nn.Conv1d(4, 4, 3, stride=2), 2, 4, 9),
        "three_dimensions": (nn.Conv3d(2, 3, 2), 2, 2, 3, 3, 3),
        "unbatched": (nn.Conv2d(3, 4, 3, bias=False), 3, 6, 6),
        "grouped": (nn.Conv2d(4, 6, 3, groups=2, dilation=2), 2, 4, 6, 6),
        "depthwise": (nn.Conv2d(4, 4, 3, groups=4, padding=1), 2, 4, 5, 5),
        "transposed": (nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2), 2, 4, 3, 3),
    }[kind]
    return _built(nn.Sequential(layer), *sizes)


class Residual(nn.Module):
    """The start, a block and the end of a ResNet, with its in-place operators."""

    def __init__(self, alpha: int) -> None:
        super().__init__()
        self.alpha = alpha
        self.stem = nn.Conv2d(3, 6, 3, padding=1)
        self.pool = nn.MaxPool2d(2)
        self.conv1 = nn.Conv2d(6, 6, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(6)
        self.conv2 = nn.Conv2d(6, 6, 1)
        self.average = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(6, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.pool(self.stem(x).relu_())
        y = self.conv2(self.bn1(self.conv1(x)).relu_()).add_(x, alpha=self.alpha).relu_()
        return self.fc(self.average(y).flatten(1))


def residual(alpha: int = 1) -> Built:
    return _built(Residual(alpha), 4, 3, 6, 6)


class Branches(nn.Module):
    """Two branches that meet in add, mul and cat."""

    def __init__(self) -> None:
        super().__init__()
        self.left = nn.Conv2d(3, 4, 1)
        self.right = nn.Conv2d(3, 4, 1)
        self.head = nn.Conv2d(8, 3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        left, right = F.hardswish(self.left(x)), torch.sigmoid(self.right(x))
        both = torch.cat([torch.add(left, right, alpha=-2), left * right], 1)
        return self.head(F.avg_pool2d(both, 2))


def branches() -> Built:
    return _built(Branches(), 2, 3, 4, 4)


class Products(nn.Module):
    """Weights that are [in, out], as GPT-2 has them."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(8, 6))
        self.bias = nn.Parameter(torch.randn(6))
        self.second = nn.Parameter(torch.randn(6, 4))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias, x, self.first, beta=2, alpha=3).relu() @ self.second


def products() -> Built:
    return _built(Products(), 6, 8)


class Attention(nn.Module):
    """A transformer block whose mask holds infinities."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(8, 8) for _ in range(4))
        self.norm = nn.LayerNorm(8)

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        scores = self.query(x) @ self.key(x).transpose(1, 2) + mask
        return self.norm(x + self.out(scores.softmax(-1) @ self.value(x)))


def attention() -> Built:
    return Attention().eval(), (torch.randn(2, 5, 8), torch.full((5, 5), -torch.inf).triu(1))


class Recurrent(nn.Module):
    def __init__(self, cell: str) -> None:
        super().__init__()
        self.rnn = getattr(nn, cell)(6, 4, num_layers=2, bidirectional=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.rnn(x)[0]


def recurrent(cell: str) -> Built:
    return _built(Recurrent(cell), 5, 2, 6)


class Cells(nn.Module):
    """Two steps of a recurrent cell, and a linear layer."""

    def __init__(self, cell: str) -> None:
        super().__init__()
        self.cell = (
            nn.RNNCell(6, 8, nonlinearity="relu") if cell == "relu" else getattr(nn, cell)(6, 8)
        )
        self.fc = nn.Linear(8, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        state = self.cell(x[1], self.cell(x[0]))
        return self.fc(state[0] if isinstance(state, tuple) else state)


def cells(cell: str) -> Built:
    return _built(Cells(cell), 2, 5, 6)


def extreme_products() -> Built:
    """Every product of a row has the largest magnitude and the same sign."""
    layer = nn.Linear(16, 2, bias=False)
    with torch.no_grad():
        layer.weight.copy_(torch.tensor([[1.0], [-1.0]]))
    return nn.Sequential(layer).eval(), (torch.tensor([[1.0] * 16, [0.3] * 16]),)


def quantized_by_pytorch() -> Built:
    """The quantize and dequantize pairs that PyTorch's own flows emit."""
    module, inputs = branches()
    prepared = quantize_fx.prepare_fx(module, quantization.get_default_qconfig_mapping(), inputs)
    prepared(*inputs)
    return quantize_fx._convert_to_reference_decomposed_fx(prepared), inputs
