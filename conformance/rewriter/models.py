"""Models, patterns and replacements. Each rule keeps the values that it computes."""

import contextlib
import runpy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from conformance.matcher.pairs import Function

Built = tuple[nn.Module, tuple[Any, ...]]


def _built(function: Callable[..., Any], inputs: int = 1) -> Built:
    return Function(function), tuple(torch.randn(2, 3) for _ in range(inputs))


def relu() -> Built:
    return _built(lambda x: x.relu())


def relu_in_place() -> Built:
    return _built(lambda x: x.relu_())


def clamp() -> Built:
    return _built(lambda x: x.clamp_min(0))


def identity() -> Built:
    return _built(lambda x: x)


def write_after_match() -> Built:
    def model(x: Tensor) -> Tensor:
        h = x + 1
        a = h.relu()
        h.mul_(3)
        return a + h

    return _built(model)


def write_between_matched_nodes() -> Built:
    def model(x: Tensor) -> Tensor:
        h = x + 1
        negated = h.neg()
        h.mul_(3)
        return negated.relu() + h

    return _built(model)


def relu_of_negation() -> Built:
    return _built(lambda x: x.neg().relu())


def negation_of_clamp() -> Built:
    return _built(lambda x: x.clamp_max(0).neg())


def write_between_two_reads() -> Built:
    def model(x: Tensor) -> Tensor:
        h = x + 1
        negated = h.neg()
        h[0].mul_(3)
        return negated * h

    return _built(model)


def negation_times_input() -> Built:
    return _built(lambda x: x.neg() * x)


def negated_square() -> Built:
    return _built(lambda x: x.square().neg())


def result_written_later() -> Built:
    return _built(lambda x: x.neg().neg().add_(1) + x)


def double_negation() -> Built:
    return _built(lambda x: x.neg().neg())


def nested_cats() -> Built:
    return _built(lambda a, b, c: torch.cat([torch.cat([a, b]), c]), 3)


def cat_of_list() -> Built:
    return _built(lambda a, b: torch.cat([a, b]), 2)


def vstack() -> Built:
    return _built(lambda a, b: torch.vstack([a, b]), 2)


def early_use(late_input: bool) -> Built:
    def model(x: Tensor, y: Tensor) -> Any:
        y = y if late_input else y.cos()
        negated = x.neg()
        early = negated.sin()
        return early, negated + (y.cos() if late_input else y)

    return _built(model, 2)


def two_outputs() -> Built:
    return _built(lambda x, y: (negated := x.neg(), negated + y), 2)


def two_outputs_by_subtraction() -> Built:
    return _built(lambda x, y: (x * -1, y - x), 2)


class Scale(nn.Module):
    def __init__(self, factor: float, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((3,), factor))
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, self.weight)


def scale(factor: float) -> Built:
    return Scale(factor, torch.mul), (torch.randn(2, 3),)


def scale_by_two() -> Built:
    return scale(2.0)


def doubled() -> Built:
    return _built(lambda x: x + x)


def scale_by_two_respelt() -> Built:
    return Scale(2.0, lambda x, weight: weight * x), (torch.randn(2, 3),)


def doubled_beside_weight() -> Built:
    return Scale(5.0, lambda x, weight: (x + x) - weight), (torch.randn(2, 3),)


def leaky_relus() -> Built:
    return _built(lambda x: functional.leaky_relu(functional.leaky_relu(x, 0.3) - 1, 0.1))


def leaky_relu() -> Built:
    return _built(lambda x: functional.leaky_relu(x, 0.1))


def leaky_relu_of_copy() -> Built:
    return _built(lambda x: functional.leaky_relu_(x.clone(), 0.1))


def leaky_relu_by_maximum() -> Built:
    return _built(lambda x: torch.maximum(x, x * 0.1))


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x: Tensor) -> Tensor:
        y = self.linear(x)
        y += x
        return y.relu_().mul_(2)


def residual() -> Built:
    return Residual(), (torch.randn(2, 3),)


def write_seen_through_view() -> Built:
    def model(x: Tensor) -> Tensor:
        h = x + 1
        return h[0].relu_() + h

    return _built(model)


def branches() -> Built:
    return _built(lambda x: torch.cond(x.sum() > 0, lambda v: v.relu(), lambda v: -v.relu(), (x,)))


def _documented(name: str) -> Built:
    script = Path(__file__).resolve().with_name("export_rule.py")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        names = runpy.run_path(str(script))
    return names[name](), names["example"]


def documented_pattern() -> Built:
    return _documented("Pattern")


def documented_replacement() -> Built:
    return _documented("Replacement")


def adds_negation() -> Built:
    return _built(lambda x, y: (x.sin() + -y).relu(), 2)
