"""Modules that call through interfaces, or swap their submodules."""

from typing import Any

import torch
from torch import Tensor, nn

from conformance.module_freezing.attributes import Holder


@torch.jit.interface
class Unary(nn.Module):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[empty-body]
        pass


@torch.jit.interface
class OuterUnary(nn.Module):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[empty-body]
        pass


@torch.jit.interface
class Untyped(nn.Module):
    def forward(self, x: Any) -> Any:
        pass


class _Largest(nn.Module):
    def forward(self, x: Any) -> Any:
        if isinstance(x, Tensor):
            return x.max()
        return x


class IndexesDict(Holder):
    def __init__(self) -> None:
        super().__init__(choices=nn.ModuleDict({"largest": _Largest()}))

    def forward(self, x: Tensor, key: str) -> Any:
        chosen: Untyped = self.choices[key]
        return chosen.forward(x)


class IndexesList(Holder):
    def __init__(self) -> None:
        super().__init__(choices=nn.ModuleList([_Largest()]))

    def forward(self, x: Tensor, index: int) -> Any:
        chosen: Untyped = self.choices[index]
        return chosen.forward(x)


@torch.jit.interface
class Step(nn.Module):
    def forward(self, input: Tensor) -> Tensor:  # type: ignore[empty-body]
        pass


class RunsStepsBackwards(Holder):
    def __init__(self) -> None:
        super().__init__(steps=nn.ModuleList([nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)]))

    def forward(self, x: Tensor, n: int) -> Tensor:
        for i in range(n):
            step: Step = self.steps[n - 1 - i]
            x = step.forward(x)
        return x


class LooksStepUp(Holder):
    def __init__(self) -> None:
        super().__init__(steps=nn.ModuleDict({"mix": nn.Linear(2, 2), "squash": nn.Tanh()}))

    def forward(self, x: Tensor, key: str) -> Tensor:
        step: Step = self.steps[key]
        return step.forward(x)


class ChoosesAmongSteps(RunsStepsBackwards):
    def forward(self, x: Tensor, n: int) -> Tensor:
        step: Step = self.steps[n - 1]
        for i in range(n - 1):
            x = step.forward(x)
            other: Step = self.steps[i]
            step = other
        return x


class _Accumulates(Holder):
    def __init__(self) -> None:
        super().__init__(total=torch.zeros(2, 2))

    def forward(self, x: Tensor) -> Tensor:
        self.total += x.relu()
        return self.total


class _Cosine(Holder):
    def __init__(self) -> None:
        super().__init__(scale=torch.rand(2, 2))

    def forward(self, x: Tensor) -> Tensor:
        return x.cos() * self.scale


class _Sine(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sin()


class _Inner(Holder):
    impl: Unary

    def forward(self, x: Tensor) -> Tensor:
        return self.impl(x)


def stateful_implementation() -> nn.Module:
    return _Inner(impl=_Accumulates())


class _Outer(Holder):
    outer: OuterUnary

    def forward(self, x: Tensor) -> Tensor:
        return self.outer(x) + x


def nested() -> nn.Module:
    return _Outer(outer=_Inner(impl=_Cosine()))


class _InnerWithHelper(Holder):
    impl: Unary

    def forward(self, x: Tensor) -> Tensor:
        return self.helper(x)

    def helper(self, x: Tensor) -> Tensor:
        return x.relu() + self.impl(x.sin()) + self.scale


class _OuterOfSameName(Holder):
    impl: OuterUnary

    def forward(self, x: Tensor) -> Tensor:
        return self.impl(x) + x


def nested_under_one_name() -> nn.Module:
    return _OuterOfSameName(impl=_InnerWithHelper(impl=_Cosine(), scale=torch.rand(2, 2)))


class _Alternates(Holder):
    calls: int

    def swap(self) -> None:
        self.calls += 1
        if self.calls % 2 == 1:
            self.impl = self.odd
        else:
            self.impl = self.even

    def forward(self, x: Tensor) -> Tensor:
        self.swap()
        return self.impl(x)


class SwapsModules(_Alternates):
    def __init__(self) -> None:
        super().__init__(impl=_Cosine(), odd=_Cosine(), even=_Cosine(), calls=0)


class SwapsImplementations(_Alternates):
    impl: Unary

    def __init__(self) -> None:
        super().__init__(impl=_Cosine(), odd=_Cosine(), even=_Sine(), calls=0)

    @torch.jit.export
    def other(self, x: Tensor) -> Tensor:
        return self.impl(x)


class SwapsInOtherMethod(SwapsImplementations):
    impl: Unary

    def forward(self, x: Tensor) -> Tensor:
        return self.impl(x)

    @torch.jit.export
    def other(self, x: Tensor) -> Tensor:
        self.swap()
        return self.impl(x)


def swaps_below_an_interface() -> nn.Module:
    return _Outer(outer=SwapsImplementations())


class _UncompiledBox:
    impl: nn.Module

    def run(self, x: Tensor) -> Tensor:
        return self.impl(x)


class HoldsModuleInObject(Holder):
    box: _UncompiledBox

    def __init__(self) -> None:
        super().__init__(box=_UncompiledBox())
        self.box.impl = _Sine()

    def forward(self, x: Tensor) -> Tensor:
        return self.box.run(x)


@torch.jit.script
class Box:
    def __init__(self, impl: Unary) -> None:
        self.impl = impl

    def run(self, x: Tensor) -> Tensor:
        return self.impl.forward(x)


class PutsModuleInObject(Holder):
    impl: Unary

    def __init__(self) -> None:
        super().__init__(impl=_Accumulates())

    def forward(self, x: Tensor) -> Tensor:
        return Box(self.impl).run(x)
