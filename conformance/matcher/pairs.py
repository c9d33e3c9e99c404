"""A graph and a pattern to look for in it, for each case."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram, export
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

aten = torch.ops.aten


@dataclasses.dataclass
class Pair:
    """Traced graphs reach graft as text, and exported ones as .pt2 files."""

    target: fx.GraphModule | ExportedProgram
    pattern: fx.GraphModule | ExportedProgram
    # Keyword arguments of SubgraphMatcher.
    options: dict[str, bool] = dataclasses.field(default_factory=dict)


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def _traced(target: Callable[..., Any], pattern: Callable[..., Any], **options: bool) -> Pair:
    return Pair(fx.symbolic_trace(target), fx.symbolic_trace(pattern), options)


class Affine(nn.Module):
    def __init__(self, size: int, suffix: str, layers: int = 1) -> None:
        super().__init__()
        self.names = [(f"bias{suffix}{i}", f"weight{suffix}{i}") for i in range(layers)]
        for name in sum(self.names, ()):
            self.register_parameter(name, nn.Parameter(torch.ones(size, size)))

    def forward(self, x: Tensor) -> Tensor:
        for bias, weight in self.names:
            x = aten.addmm.default(getattr(self, bias), x, getattr(self, weight))
        return x


def attributes(layers: int = 1) -> Pair:
    return _traced(Affine(3, "", layers), Affine(5, "_other"))


def exported_attributes() -> Pair:
    return Pair(
        export(Affine(3, "", 2), (torch.ones(3, 3),)),
        export(Affine(5, "_other"), (torch.ones(5, 5),)),
    )


def input_for_attribute() -> Pair:
    return _traced(lambda b, x, w: aten.addmm.default(b, x, w), Affine(5, ""))


def list_element() -> Pair:
    return _traced(
        lambda x, y: aten.view(x, [5, y.shape[0]]),
        lambda x, y, z: aten.view(x, [z, y.shape[0]]),
    )


def repeated_list_element() -> Pair:
    return _traced(
        lambda x: (aten.view(x, [2, 3]), aten.view(x, [4, 4]), aten.view(x, [4, 4, 1])),
        lambda x, z: aten.view(x, [z, z]),
    )


def lists_of_other_lengths(same: bool = False) -> Pair:
    def target(x: Tensor, y: Tensor) -> Any:
        return aten._reshape_alias_copy.default(x, [1, y.shape[0]], [y.shape[1], y.shape[1]])

    def regrouped(x: Tensor, y: Tensor, b: int) -> Any:
        return aten._reshape_alias_copy.default(x, [b, y.shape[0], y.shape[1]], [y.shape[1]])

    def alike(x: Tensor, y: Tensor, b: int) -> Any:
        return aten._reshape_alias_copy.default(x, [b, y.shape[0]], [y.shape[1], y.shape[1]])

    return _traced(target, alike if same else regrouped)


def lists_of_one_length() -> Pair:
    return lists_of_other_lengths(same=True)


def other_literal() -> Pair:
    return Pair(
        make_fx(lambda x: x + 1)(torch.ones(3, 3)), make_fx(lambda x: x + 2)(torch.ones(4, 4))
    )


def literal_against_value() -> Pair:
    return _traced(lambda x, y: aten.mul.Tensor(x, y), lambda x: aten.mul.Tensor(x, 2))


def max_pool(spelt: str) -> Pair:
    def pattern(x: Tensor, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> Any:
        return aten.max_pool2d_with_indices.default(x, kernel_size, stride, padding, dilation)

    if spelt == "all":
        return _traced(pattern, pattern)
    pool = nn.MaxPool2d(kernel_size=2, **dict.fromkeys(spelt.split("_and_"), 1))  # type: ignore[arg-type]
    return Pair(make_fx(pool)(torch.randn(2, 3, 6, 4)), fx.symbolic_trace(pattern))


def max_pool_with_ceil_mode() -> Pair:
    pair = max_pool("all")
    pair.target = make_fx(nn.MaxPool2d(2, ceil_mode=True))(torch.randn(2, 3, 5, 5))
    return pair


def _conv_relu(x: Tensor, weight: Tensor) -> Any:
    conv = functional.conv2d(x, weight)
    relu = functional.relu(conv)
    return relu, relu * 2, {"conv": conv, "relu": relu}


def named_function(blocks: int = 1) -> Pair:
    def target(x: Tensor, weight: Tensor) -> Tensor:
        x, weight = x * 2, weight * 3
        for _ in range(blocks):
            relu, twice, _ = _conv_relu(x, weight)
            x = relu + twice
        return x

    size = 2 * blocks + 1
    inputs = (torch.randn(1, 3, size, size) * 10, torch.randn(3, 3, 3, 3))
    return Pair(export(Function(target), inputs), export(Function(_conv_relu), inputs))


class NamedLinear(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(5, 5)

    def forward(self, x: Tensor) -> Any:
        linear = self.linear(x)
        return linear, {"linear": linear, "x": x}


def named_module(blocks: int = 1) -> Pair:
    target = Holder("linear", nn.Sequential(*[nn.Linear(5, 5) for _ in range(blocks)]))
    inputs = (torch.randn(3, 5),)
    return Pair(export(target, inputs), export(NamedLinear(), inputs))


def zeros_of_two_signs() -> Pair:
    return _traced(lambda x: aten.div.Tensor(x, -0.0), lambda x: aten.div.Tensor(x, 0.0))


def not_a_number() -> Pair:
    return _traced(
        lambda x: aten.mul.Tensor(x, float("nan")), lambda x: aten.mul.Tensor(x, float("nan"))
    )


def respelt_call(spelling: str) -> Pair:
    targets = {
        "positional": lambda x: aten.clamp(x, 1, 2),
        "reordered": lambda x: aten.clamp(x, max=2, min=1),
    }
    return _traced(targets[spelling], lambda x: aten.clamp(x, min=1, max=2))


class Holder(nn.Module):
    def __init__(self, name: str, module: nn.Module) -> None:
        super().__init__()
        self.name = name
        self.add_module(name, module)

    def forward(self, x: Tensor) -> Any:
        return getattr(self, self.name)(x)


def submodule(likeness: str) -> Pair:
    targets = {
        "name": Holder("act", nn.Sigmoid()),
        "class": Holder("other", nn.Hardtanh()),
        "subclass": Holder("other", nn.ReLU6()),
    }
    return _traced(targets[likeness], Holder("act", nn.Hardtanh()))


def leak() -> Pair:
    def target(x: Tensor) -> Any:
        inner = aten.neg.default(x)
        return aten.relu.default(inner), inner

    return _traced(target, lambda x: aten.relu.default(aten.neg.default(x)))


def cycle(keep_overlaps: bool) -> Pair:
    def target(x: Tensor) -> Any:
        first = aten.neg.default(x)
        return aten.add.Tensor(first, aten.relu.default(first))

    def pattern(x: Tensor, y: Tensor) -> Any:
        first = aten.neg.default(x)
        return first, aten.add.Tensor(first, y)

    return _traced(target, pattern, remove_overlapping_matches=not keep_overlaps)
