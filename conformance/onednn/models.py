"""The models of PyTorch's oneDNN tests, on smaller images, and those that trip its lowering."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils import mkldnn

from conformance.freezing.parts import Example, WithNumber, WithTensor, example, layer

_CHANNELS = 8
_SQUARE = (1, _CHANNELS, 8, 8)


def _pointwise_conv() -> nn.Module:
    return nn.Conv2d(_CHANNELS, _CHANNELS, 1)


def _after_strided_conv(size: int, *layers: nn.Module) -> Example:
    conv = nn.Conv2d(3, _CHANNELS, 3, stride=2)
    return example(nn.Sequential(conv, *layers), (2, 3, size, size))


def _per_sample() -> Tensor:
    """A constant that varies along the batch, and so cannot fold into a convolution."""
    return torch.rand(2, _CHANNELS, 1, 1)


def conv(rank: int = 2) -> Example:
    module = nn.Sequential(layer("Conv", rank, 3, _CHANNELS, 3, stride=2))
    return example(module, (2, 3) + (5,) * rank)


class _WeightAsInput(nn.Module):
    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        return torch.conv2d(x, weight, None, [2, 2])


def conv_with_weight_as_input() -> Example:
    return example(_WeightAsInput(), (2, 3, 5, 5), (_CHANNELS, 3, 3, 3))


class _Packed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = mkldnn.to_mkldnn(nn.Conv2d(3, _CHANNELS, 3, stride=2).eval())

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x.to_mkldnn()).to_dense()


def conv_with_packed_weights() -> Example:
    return example(_Packed(), (2, 3, 4, 4))


def two_convs() -> Example:
    return example(nn.Sequential(_pointwise_conv(), _pointwise_conv()), _SQUARE)


def conv_broadcast_add(shape: tuple[int, ...]) -> Example:
    return example(nn.Sequential(_pointwise_conv(), WithTensor("add", torch.rand(shape))), _SQUARE)


class _WithConstant(nn.Module):
    def __init__(self, constant: Tensor) -> None:
        super().__init__()
        self.constant = constant


class _InPlaceArithmetic(_WithConstant):
    def forward(self, x: Tensor) -> Tensor:
        return x.add_(self.constant).div_(self.constant) - 4


def conv_in_place_arithmetic() -> Example:
    arithmetic = _InPlaceArithmetic(torch.rand(8) + 0.5)
    return example(nn.Sequential(_pointwise_conv(), arithmetic), _SQUARE)


def _stem_conv() -> nn.Module:
    return nn.Conv2d(3, _CHANNELS, 7, stride=2, padding=3, bias=False)


def resnet_stem() -> Example:
    layers = nn.BatchNorm2d(_CHANNELS), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    return example(nn.Sequential(_stem_conv(), *layers), (2, 3, 16, 16))


class _MostlyPadding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, 2, (2, 4), stride=2, padding=2, dilation=(2, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.conv(x)
        return torch.max(y, x), torch.clip(y, -1.5, 1.5)


def mostly_padding(zeros: bool) -> Example:
    module, (image,) = example(_MostlyPadding(), (1, 1, 1, 2))
    return module, (image.zero_() if zeros else image,)


class _PlusItsMaximum(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + torch.max_pool2d(x, [5, 5], [5, 5])


def conv_plus_its_maximum() -> Example:
    return _after_strided_conv(11, _PlusItsMaximum())


def conv_relu_layer_hardswish(kind: str, rank: int) -> Example:
    middle = layer(kind, rank, _CHANNELS if kind == "BatchNorm" else 2)
    layers = layer("Conv", rank, 3, _CHANNELS, 2, 2), nn.ReLU(), middle, nn.Hardswish()
    return example(nn.Sequential(*layers), (2, 3) + (8,) * rank)


class _Clamp(nn.Module):
    def __init__(self, low: float | None, high: float | None) -> None:
        super().__init__()
        self.low = low
        self.high = high

    def forward(self, x: Tensor) -> Tensor:
        return torch.clamp(x, self.low, self.high)


_LAYERS: dict[str, Callable[[], nn.Module]] = {
    "hardswish": nn.Hardswish,
    "hardsigmoid": nn.Hardsigmoid,
    "relu6": nn.ReLU6,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "hardtanh_0_6": lambda: nn.Hardtanh(0.0, 6.0),
    "hardtanh_positive": lambda: nn.Hardtanh(1.0, 100.0),
    "hardtanh_negative": lambda: nn.Hardtanh(-100.0, -1.0),
    "clamp_0_6": lambda: _Clamp(0.0, 6.0),
    "clamp_positive": lambda: _Clamp(1.0, 100.0),
    "clamp_negative": lambda: _Clamp(-100.0, -1.0),
    "clamp_up_to_0": lambda: _Clamp(-1.0, 0.0),
    # PyTorch's lowering fails on the rest.
    "average_pool_ceil_mode": lambda: nn.AvgPool2d(2, ceil_mode=True),
    "average_pool_divisor": lambda: nn.AvgPool2d(2, divisor_override=3),
    "adaptive_pool_uneven": lambda: nn.AdaptiveAvgPool2d(3),
    "max_pool_dilated": lambda: nn.MaxPool2d(2, dilation=2),
    "clamp_integers": lambda: _Clamp(0, 1),
    "clamp_below_only": lambda: _Clamp(0.5, None),
    "clamp_above_only": lambda: _Clamp(None, 0.5),
    "same_padding": lambda: nn.Conv2d(_CHANNELS, 4, (2, 3), padding="same"),
    "gelu_tanh": lambda: nn.GELU("tanh"),
    "batch_norm_not_affine": lambda: nn.Sequential(
        nn.ReLU(), nn.BatchNorm2d(_CHANNELS, affine=False)
    ),
}


def conv_then(name: str) -> Example:
    """The image is scaled so that the activations reach their bounds."""
    module, (image,) = example(nn.Sequential(_stem_conv(), _LAYERS[name]()), (1, 3, 9, 9))
    return module, (6 * image,)


def hard_activation(kind: str, inplace: bool, shape: tuple[int, ...]) -> Example:
    """The product is the activation's to overwrite; an input would not be."""
    return example(nn.Sequential(WithNumber("mul", 4.0), getattr(nn, kind)(inplace)), shape)


class _ScaledTwice(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        scaled = x * 4
        return scaled * 4 + scaled * 5.0


def conv_scaled_twice() -> Example:
    padded = nn.Conv2d(_CHANNELS, _CHANNELS, 1, padding=1)
    return example(nn.Sequential(padded, _ScaledTwice()), _SQUARE)


def conv_hardswish_relu(size: int) -> Example:
    return _after_strided_conv(size, nn.Hardswish(), nn.ReLU())


class _ProductReturned(_WithConstant):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        product = x * self.constant
        return product + product, product


class _FactorReturned(_WithConstant):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x * self.constant, x


class _ConstantFirst(_WithConstant):
    def forward(self, x: Tensor) -> Tensor:
        return self.constant + x


class _InputDoubled(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, _CHANNELS, 3, stride=2)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.conv(x), self.conv(torch.add(x, x))


def product_returned(size: int) -> Example:
    return _after_strided_conv(size, _ProductReturned(_per_sample()))


def factor_returned(size: int) -> Example:
    return _after_strided_conv(size, _FactorReturned(_per_sample()))


def constant_first(size: int) -> Example:
    return _after_strided_conv(size, _ConstantFirst(_per_sample()))


def input_doubled(size: int) -> Example:
    return example(_InputDoubled(), (2, 3, size, size))
