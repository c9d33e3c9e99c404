"""Models for OptimizeForInference(), which does more than PyTorch's passes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.freezing.parts import IMAGE, Example, Parts, example


class _Block(Parts):
    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x))


def _normalize(module: _Block, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] / 255


def _add_batch_axis(module: _Block, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0].unsqueeze(0),)


def _grow_weight(module: _Block, inputs: tuple[Tensor]) -> None:
    module.bn.running_mean.add_(1.0)  # type: ignore[union-attr]


def _add_input(module: _Block, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + inputs[0]


def _split(module: _Block, inputs: tuple[Tensor], output: Tensor) -> tuple[Tensor, Tensor]:
    return output.relu(), output.sum(1)


def hooked(kind: str) -> Example:
    module = _Block()
    if kind in ("before", "both"):
        module.register_forward_pre_hook(_normalize)
    if kind in ("after", "both"):
        module.register_forward_hook(_add_input)
        module.register_forward_hook(_split)
    if kind == "writes_state":
        module.register_forward_pre_hook(_grow_weight)
    if kind == "changes_rank":
        module.register_forward_pre_hook(_add_batch_axis)
    return example(module, IMAGE[1:] if kind == "changes_rank" else IMAGE)


class _Codec(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(4, 2)
        self.decoder = nn.Linear(2, 2)
        self.scale = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x) * self.scale

    @torch.jit.export
    def decode(self, x: Tensor) -> Tensor:
        return self.decoder(x[:, :2])

    @torch.jit.export
    def amplify(self, x: Tensor) -> Tensor:
        self.scale *= 2.0
        return x


def codec() -> Example:
    return example(_Codec(), (3, 4))


class _NegatedZero(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.offset = 0.0

    def signed(self, x: Tensor) -> Tensor:
        return torch.copysign(x, -self.offset)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        forked = torch.jit.wait(torch.jit.fork(self.signed, x))
        return torch.copysign(x, self.offset), self.signed(x), forked


def negated_zero() -> Example:
    return example(_NegatedZero(), (4,))


class _Twice(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(self.layer(x).tanh())


class _LowRankUpdate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(width))
        self.down = nn.Parameter(torch.randn(2, width) / width)
        self.up = nn.Parameter(torch.randn(width, 2))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight + 0.5 * (self.up @ self.down))


class _NormalizedByHand(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.eye(width))
        self.length = nn.Parameter(torch.rand(width, 1))

    def forward(self, x: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(self.direction, dim=1, keepdim=True)
        return F.linear(x, self.direction * (self.length / norm))


def computed_weight(kind: str) -> Example:
    """Each weight is over 64 KiB, and mostly zeros, which the golden file compresses."""
    width = 136
    if kind == "weight_norm":
        layer = nn.Conv1d(width, width, 1)
        nn.init.dirac_(layer.weight)
        return example(_Twice(nn.utils.parametrizations.weight_norm(layer)), (1, width, 1))
    layers = {"low_rank": _LowRankUpdate, "by_hand": _NormalizedByHand}
    return example(_Twice(layers[kind](width)), (1, width))


class _Dequantizes(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.codes = nn.Buffer(torch.eye(64, dtype=torch.int8))
        self.scale = nn.Buffer(torch.rand(64, 1))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.codes.float() * self.scale)


def stored_as_int8() -> Example:
    return example(nn.Sequential(_Dequantizes(), _Dequantizes()), (1, 64))


class _Int8Linear(nn.Module):
    """The arithmetic that torchao's quantize_() leaves in an exported model."""

    def __init__(self, form: str) -> None:
        super().__init__()
        self.form = form
        # Held to AVX2, as it is for recording, _int_mm overflows on larger weights.
        self.codes = nn.Buffer(torch.randint(-64, 64, (40, 32), dtype=torch.int8))
        self.scale = nn.Buffer(torch.rand(40) / 100)
        self.bias = nn.Buffer(torch.randn(40))

    def forward(self, x: Tensor) -> Tensor:
        if self.form == "weight_only":
            y = torch.mm(x.view(-1, 32), self.codes.t().float())
        else:
            steps = x.abs().amax(-1, keepdim=True) / 127.5
            levels = (x * steps.reciprocal()).round().clamp(-128, 127).to(torch.int8)
            y = torch._int_mm(levels.view(-1, 32), self.codes.t()).float() * steps.view(-1, 1)
        return (y * self.scale).view(2, 3, 40) + self.bias


def int8_products(form: str) -> Example:
    return example(_Int8Linear(form), (2, 3, 32))


class _RarelyHuge(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if x.size(0) > 100:
            return x + torch.ones(1048576, 1048576)
        return x * 2


def rarely_huge() -> Example:
    return example(_RarelyHuge(), (2,))


class _AsksForSize(nn.Module):
    def __init__(self, layer: nn.Module, norm: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        size = y.size()
        count = y.numel()
        z = self.norm(y)
        return (z * 0.5).view(size[0], -1) / count + z.size(1)


def asks_for_size(kind: str) -> Example:
    layers: dict[str, tuple[nn.Module, nn.Module, tuple[int, ...]]] = {
        "conv1d": (nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), (2, 4, 3)),
        "conv2d": (nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), IMAGE),
        "linear": (nn.Linear(4, 4), nn.BatchNorm1d(4), (3, 4)),
    }
    layer, norm, shape = layers[kind]
    return example(_AsksForSize(layer, norm), shape)


class _SizeThenReshapedInPlace(Parts):
    def forward(self, x: Tensor) -> tuple[Tensor, list[int]]:
        y = self.conv(x)
        z = y * 2.0
        z.unsqueeze_(0)
        return z, y.size()


def size_then_reshaped_in_place() -> Example:
    return example(_SizeThenReshapedInPlace(), IMAGE)


def cancelling_half_conv(exact: bool) -> Example:
    """The weights sum to 0, so for large inputs a rounded weight shows."""
    conv = nn.Conv2d(3, 1, 1, bias=False)
    norm = nn.BatchNorm2d(1, eps=0.25)
    with torch.no_grad():
        conv.weight.copy_(torch.tensor([3.0, -4.0, 1.0]).view(1, 3, 1, 1))
        norm.running_var.fill_(3.75 if exact else 0.3)  # type: ignore[union-attr]
    return nn.Sequential(conv, norm).half().eval(), ((torch.randn(1, 3, 2, 2) + 1000).half(),)


class _WithoutAutocast(Parts):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return self.bn(self.conv(x))


def without_autocast() -> Example:
    return example(_WithoutAutocast(), IMAGE)
