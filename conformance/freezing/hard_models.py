"""Tiny models that stress freezing, constant folding and the tuned engine."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from conformance.freezing.parts import IMAGE, Example, Parts, example

_Builder = TypeVar("_Builder", bound=Callable[[], nn.Module])
_CASES: dict[str, Callable[[], Example]] = {}


def build(model: str) -> Example:
    return _CASES[model]()


def _case(name: str, shape: tuple[int, ...]) -> Callable[[_Builder], _Builder]:
    """Registers a module's class or factory, which is fed noise of that shape."""

    def register(builder: _Builder) -> _Builder:
        _CASES[name] = lambda: example(builder(), shape)
        return builder

    return register


def _chain(name: str, shape: tuple[int, ...], layers: Callable[[], list[nn.Module]]) -> None:
    _case(name, shape)(lambda: nn.Sequential(*layers()))


# --- Convolution + BatchNorm -------------------------------------------------

# The statistics must come from the batch, so there is nothing to fold.
_chain(
    "conv_bn_without_running_stats",
    IMAGE,
    lambda: [nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4, track_running_stats=False)],
)


# An even kernel makes 'same' padding asymmetric.
_chain(
    "conv_bn_same_padding_even_kernel",
    IMAGE,
    lambda: [nn.Conv2d(4, 4, (2, 4), padding="same"), nn.BatchNorm2d(4)],
)


_chain(
    "transposed_conv_bn_grouped",
    IMAGE,
    lambda: [nn.ConvTranspose2d(4, 6, 3, groups=2), nn.BatchNorm2d(6)],
)


# Unbatched (C, L) output: BatchNorm1d normalises L, which here equals C.
_chain("unbatched_conv1d_bn", (3, 6), lambda: [nn.Conv1d(3, 4, 3), nn.BatchNorm1d(4)])


@_case("conv_output_used_twice", IMAGE)
class ConvOutputUsedTwice(Parts):
    """The raw convolution output is needed as well as the normalised one."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x)
        return self.bn(y) + y


@_case("tied_conv_weights_different_bn", IMAGE)
class TiedWeights(Parts):
    """Two convolutions share a weight; each needs its own folded copy."""

    def __init__(self) -> None:
        super().__init__()
        self.conv2.weight = self.conv.weight

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.bn(self.conv(x)), self.bn2(self.conv2(x))


@_case("conv_mutated_before_bn", IMAGE)
class MutatedBeforeBn(Parts):
    """A write through a view sits between the convolution and BatchNorm."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x)
        y[:, :2].relu_()
        return self.bn(y)


# --- Linear + BatchNorm ------------------------------------------------------
# Linear acts on the last axis and BatchNorm on axis 1: the same only in 2-D.


_chain("linear_bn_3d_equal_sizes", (2, 4, 5), lambda: [nn.Linear(5, 4), nn.BatchNorm1d(4)])


# --- Convolution + add / sub / mul / div by a constant -----------------------


@_case("conv_add_sub_constant_with_alpha", IMAGE)
class ConstantWithAlpha(Parts):
    """``alpha`` scales the constant before it joins the bias."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.sub(torch.add(self.conv(x), self.k, alpha=3), self.k, alpha=0.5)


@_case("conv_mul_constant_along_width", (2, 4, 4, 4))
class ConstantAlongWidth(Parts):
    """A constant of shape (1, C) varies along the width, not the channels."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x) * self.k.view(1, 4)


@_case("conv_add_constant_promotes_dtype", IMAGE)
class ConstantPromotes(Parts):
    """A float64 constant makes the result float64."""

    def __init__(self) -> None:
        super().__init__()
        self.k = self.k.double()

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x) + self.k


@_case("conv_channel_scale_and_shift", IMAGE)
class ScaleAndShift(Parts):
    """A hand-written BatchNorm with (1, C, 1, 1) constants; all of it can fold."""

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv(x) * self.k + self.k) / 2.0 - 1


@_case("conv_mul_infinite_constant", IMAGE)
class InfiniteScale(Parts):
    """Infinite weights would turn each +-inf output into NaN."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(self.conv(x) * float("inf"))


# --- Freezing and linear concatenation ---------------------------------------


@_case("buffer_updated_through_view", IMAGE)
class BufferUpdated(Parts):
    """``k`` changes on every call, so it is not a constant."""

    def forward(self, x: Tensor) -> Tensor:
        self.k[:, :2].add_(1.0)
        return self.conv(x) * self.k


class _Projections(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q = nn.Linear(5, 4)
        self.k = nn.Linear(5, 6)
        self.v = nn.Linear(5, 4, bias=False)


@_case("parallel_linears_then_view", (2, 3, 5))
class LinearsThenView(_Projections):
    """Slices of one merged output are not contiguous, which ``view`` needs."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.q(x).view(-1), self.k(x).view(-1), self.v(x).view(-1)


# --- oneDNN conversion -------------------------------------------------------


@_case("conv_clamp_integer_bounds", IMAGE)
class ClampIntegerBounds(Parts):
    """The bounds are ints rather than floats."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.clamp(self.conv(x), 0, 1)


@_case("conv_inplace_relu_seen_through_alias", IMAGE)
class InplaceAlias(Parts):
    """A view taken before an in-place activation must see the update."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.conv(x)
        flat = y.flatten(1)
        y.relu_()
        return flat, self.conv2(y)


# Pooling and activation options that a oneDNN kernel may not cover.
_chain(
    "conv_adaptive_pool_uneven", (2, 4, 9, 9), lambda: [nn.Conv2d(4, 4, 3), nn.AdaptiveAvgPool2d(3)]
)


# The last window overhangs the 7x7 input; the overhang is not part of the divisor.
_chain(
    "conv_avg_pool_ceil_mode",
    (2, 4, 9, 9),
    lambda: [nn.Conv2d(4, 4, 3), nn.AvgPool2d(2, ceil_mode=True)],
)


_chain(
    "conv_hard_activations",
    IMAGE,
    lambda: [
        nn.Conv2d(4, 4, 3),
        nn.BatchNorm2d(4),
        nn.Hardswish(),
        nn.Conv2d(4, 4, 1),
        nn.Hardsigmoid(),
        nn.Hardtanh(0.4, 0.6),
    ],
)
