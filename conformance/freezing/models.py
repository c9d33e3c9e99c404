"""The models of PyTorch's tests of frozen optimizations, with fewer channels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.freezing.parts import Example, WithNumber, WithTensor, example, layer

_CHANNELS = 4


def _strided_conv(rank: int, bias: bool = True) -> nn.Module:
    return layer("Conv", rank, 3, _CHANNELS, 3, stride=2, bias=bias)


def _image(rank: int) -> tuple[int, ...]:
    return (2, 3) + (4,) * rank


def conv_bn(
    rank: int = 2,
    bias: bool = True,
    tracked: bool = True,
    statistics: str = "default",
    dtype: str = "float64",
) -> Example:
    norm = layer("BatchNorm", rank, _CHANNELS, eps=1e-3, track_running_stats=tracked)
    module = nn.Sequential(_strided_conv(rank, bias), norm)
    return example(module, _image(rank), dtype=dtype, statistics=statistics)


def linear_bn(rank: int, tracked: bool = True, statistics: str = "default") -> Example:
    """Every axis is as long as the features, so that a fold on the wrong one runs."""
    norm = layer("BatchNorm", rank, _CHANNELS, eps=1e-3, track_running_stats=tracked)
    module = nn.Sequential(nn.Linear(_CHANNELS, _CHANNELS), norm)
    shape = (3,) + (_CHANNELS,) * (1 if rank == 1 else rank + 1)
    return example(module, shape, dtype="float64", statistics=statistics)


def _half_then_float(model: Example) -> Example:
    module, inputs = model
    first, norm = module.children()
    first.bias = None  # type: ignore[assignment]
    first.half()
    norm.float()
    return module, tuple(each.half() for each in inputs)


def half_conv_float_bn(statistics: str) -> Example:
    return _half_then_float(conv_bn(statistics=statistics))


def half_linear_float_bn(rank: int, tracked: bool = True) -> Example:
    return _half_then_float(linear_bn(rank, tracked))


class _WithPrediction(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.offset = 3.2

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x)

    @torch.jit.export
    def predict(self, x: Tensor) -> Tensor:
        return self.forward(x) + self.offset


def conv_bn_in_two_methods(statistics: str) -> Example:
    module, inputs = conv_bn(statistics=statistics)
    return _WithPrediction(module).eval(), inputs


def conv_arithmetic(op: str, operand: str, bias: bool, rank: int = 2) -> Example:
    constants = {
        "per_channel": torch.rand((1, _CHANNELS) + (1,) * rank, dtype=torch.float64) + 0.5,
        "along_width": torch.rand(_CHANNELS, 1, _CHANNELS, dtype=torch.float64) + 0.5,
        "one_element": torch.rand(1, 1, dtype=torch.float64) + 0.5,
        "integer": torch.tensor([2], dtype=torch.int32),
    }
    second = WithNumber(op, 2.0) if operand == "number" else WithTensor(op, constants[operand])
    return example(nn.Sequential(_strided_conv(rank, bias), second), _image(rank), dtype="float64")


def conv_mul_add_bn(statistics: str) -> Example:
    module = nn.Sequential(
        nn.Conv2d(3, _CHANNELS, 3),
        WithTensor("mul", torch.tensor(2.2, dtype=torch.float64)),
        WithTensor("add", torch.tensor(2)),
        nn.BatchNorm2d(_CHANNELS, eps=1e-3),
    )
    return example(module, _image(2), dtype="float64", statistics=statistics)


class _TwoLinears(nn.Module):
    def __init__(self, first: int, second: int) -> None:
        super().__init__()
        self.a = nn.Linear(5, first)
        self.b = nn.Linear(5, second)


class _SideBySide(_TwoLinears):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.a(x), self.b(x)


class _Interleaved(_TwoLinears):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden = self.a(x)
        deep = self.b(hidden)
        return self.b(x), deep, self.a(hidden)


class _SeparateInputs(_TwoLinears):
    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return self.a(x), self.b(y)


class _AcrossBlocks(_TwoLinears):
    def forward(self, x: Tensor, y: Tensor, proceed: bool) -> list[Tensor]:
        results = [self.a(x)]
        if proceed:
            results += [self.b(y), F.linear(x, self.b.weight, self.a.bias)]
        else:
            raise AssertionError("told not to proceed")
        return results + [F.linear(x, self.b.weight, self.a.bias)]


def linears_side_by_side(widths: tuple[int, int]) -> Example:
    return example(_SideBySide(*widths), (3, 5), dtype="float64")


def linears_interleaved() -> Example:
    return example(_Interleaved(5, 10), (3, 5), dtype="float64")


def linears_on_separate_inputs() -> Example:
    return example(_SeparateInputs(5, 5), (3, 5), (3, 5), dtype="float64")


def linears_across_blocks() -> Example:
    module, inputs = example(_AcrossBlocks(5, 5), (3, 5), (3, 5), dtype="float64")
    return module, (*inputs, True)


def linear(bias: bool = True, shape: tuple[int, ...] = (5, 4)) -> Example:
    return example(nn.Sequential(nn.Linear(4, 3, bias=bias)), shape, dtype="float64")


class _WeightAsInput(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.rand(3))

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        return F.linear(x, weight, self.bias)


def linear_with_weight_as_input() -> Example:
    return example(_WeightAsInput(), (5, 4), (3, 4), dtype="float64")


def dropout(kind: str, training: bool = False, inplace: bool = False) -> Example:
    module, inputs = example(nn.Sequential(getattr(nn, kind)(0.5, inplace)), (2, 2, 1, 1))
    return module.train(training), inputs


class _ConvRelu(nn.Module):
    residual: torch.jit.Final[bool]

    def __init__(self, conv: nn.Module, residual: bool) -> None:
        super().__init__()
        self.conv = conv
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        skip = self.conv(x)
        y = self.conv(x)
        if self.residual:
            y += skip
        return y.relu_()


def conv_relu(rank: int, bias: bool, residual: bool) -> Example:
    return example(_ConvRelu(_strided_conv(rank, bias), residual), _image(rank))


def conv_relu_in_two_methods() -> Example:
    module, inputs = conv_relu(2, bias=False, residual=False)
    return _WithPrediction(module).eval(), inputs


class _Detached(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.detach().square()


class _DetachedIdentity(nn.Module):
    def forward(self, x: Tensor) -> bool:
        return x.detach() is x


def detached() -> Example:
    return example(_Detached(), (2, 2))


def detached_identity() -> Example:
    return example(_DetachedIdentity(), (2, 2))


def ambiguous(kind: str) -> Example:
    """Models whose fold is right for these inputs, and wrong for those of other_rank()."""
    layers: dict[str, tuple[nn.Module, nn.Module]] = {
        "conv_bn": (nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4)),
        "conv_mul": (nn.Conv1d(4, 4, 1), WithTensor("mul", torch.rand(1, 4, 1))),
        "linear_bn": (nn.Linear(4, 4), nn.BatchNorm1d(4)),
    }
    return example(nn.Sequential(*layers[kind]), (3, 4) if kind == "linear_bn" else (3, 4, 4))


def other_rank(kind: str) -> tuple[Tensor]:
    return (torch.randn((3, 4, 4) if kind == "linear_bn" else (4, 4)),)


def dynamic_block() -> tuple[nn.Module, tuple[Any, ...], dict[str, Any]]:
    """A residual block that is exported for any batch and any height."""
    body = nn.Sequential(nn.Conv2d(3, _CHANNELS, 3), nn.BatchNorm2d(_CHANNELS))
    module, inputs = example(_ConvRelu(body, residual=True), (2, 3, 6, 5))
    free = torch.export.Dim.DYNAMIC
    return module, inputs, {"dynamic_shapes": ({0: free, 2: free},)}


def larger_batch() -> tuple[Tensor]:
    return (torch.randn(3, 3, 9, 5),)
