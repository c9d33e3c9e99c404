"""State that is easily taken for a constant."""

import torch
from torch import Tensor, nn

from conformance.module_freezing.attributes import Holder, Point, one_to_six
from tools.fixtures import randomize_batch_norms


class EqualTensorsInList(Holder):
    """Saving makes one of constants that are equal."""

    def __init__(self) -> None:
        super().__init__(a=[one_to_six()], b=one_to_six())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        self.a[0][1] += 10
        return self.a[0] + x.sum(), self.b + x.sum()


class WritesThroughDropout(Holder):
    """In eval mode dropout returns its input, which its schema does not say."""

    def __init__(self) -> None:
        super().__init__(a=torch.zeros(2, 2))

    def forward(self, x: Tensor) -> Tensor:
        return torch.dropout(self.a, 0.5, self.training).add_(x) + self.a * 2


class WritesThroughTypeAs(Holder):
    def __init__(self) -> None:
        super().__init__(a=torch.zeros(2, 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.a.type_as(x).add_(x) + self.a * 2


class UpdatesStatistics(Holder):
    """batch_norm writes its statistics, which its schema does not say."""

    def __init__(self) -> None:
        super().__init__(mean=torch.zeros(2), variance=torch.ones(2))

    def forward(self, x: Tensor) -> Tensor:
        y = nn.functional.batch_norm(x, self.mean, self.variance, training=True)
        return y + self.mean * 2


class WritesObjectInLoop(Holder):
    def __init__(self) -> None:
        super().__init__(first=Point(1, 0), second=Point(2, 0))

    def forward(self, x: Tensor) -> int:
        point = self.first
        for _ in range(x.size(0)):
            point.y += 1
            point = self.second
        return self.second.y * 10 + self.first.x


class WritesInFork(Holder):
    def __init__(self) -> None:
        super().__init__(a=torch.zeros(2, 2))

    def add(self, x: Tensor) -> Tensor:
        return self.a.add_(x)

    def forward(self, x: Tensor) -> Tensor:
        torch.jit.wait(torch.jit.fork(self.add, x))
        return self.a * 2


class ResetsInOtherMethod(Holder):
    """What `reset` stores, `forward` writes."""

    def __init__(self) -> None:
        super().__init__(initial=torch.zeros(2, 2), total=torch.zeros(2, 2), seen=[0])

    def forward(self, x: Tensor) -> tuple[Tensor, int]:
        self.seen.append(1)
        self.total.add_(x)
        return self.initial * 2, len(self.seen)

    @torch.jit.export
    def reset(self, x: Tensor) -> None:
        self.total = self.initial
        self.seen = [0]


class _Zeros(Holder):
    """Each subclass writes `a` by a way round."""

    def __init__(self) -> None:
        super().__init__(a=torch.zeros(2, 2))


class WritesResultOfBranch(_Zeros):
    def forward(self, x: Tensor) -> Tensor:
        chosen = self.a if x.size(0) > 1 else x
        return chosen.add_(1) * 2


class WritesResultOfLoop(_Zeros):
    def forward(self, x: Tensor) -> Tensor:
        last = x
        for _ in range(x.size(0)):
            last = self.a
        return last.add_(1) * 2


class WritesWhatItAppended(_Zeros):
    def forward(self, x: Tensor) -> Tensor:
        tensors = [x]
        tensors.append(self.a)
        return tensors[1].add_(1) * 2


class WritesEachOfAList(_Zeros):
    def forward(self, x: Tensor) -> Tensor:
        tensors = [self.a]
        torch._foreach_add_(tensors, 1)
        return tensors[0] * 2


class WritesThroughArgument(Holder):
    def __init__(self) -> None:
        super().__init__(a=[0])

    def forward(self, x: Tensor, lists: list[list[int]]) -> int:
        lists.append(self.a)
        lists[-1].append(1)
        return len(self.a)


class AppendsAndWritesElement(Holder):
    def __init__(self) -> None:
        super().__init__(a=[torch.zeros(2, 2)])

    def forward(self, x: Tensor) -> Tensor:
        self.a.append(x * 2)
        return self.a[0].add_(1) * len(self.a)


class _WritesElement(Holder):
    def __init__(self, start: float) -> None:
        super().__init__(a=[torch.full((2, 2), start)])

    def forward(self, x: Tensor) -> Tensor:
        return self.a[0].add_(1) * x


def one_class_twice() -> nn.Module:
    return nn.Sequential(_WritesElement(1.0), _WritesElement(5.0))


class ReadsStateOrNewObject(Holder):
    def __init__(self) -> None:
        super().__init__(first=Point(1, 0))

    def forward(self, x: Tensor) -> int:
        point = self.first if x.size(0) > 5 else Point(7, 0)
        return point.x


def conv_batch_norm() -> nn.Module:
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3))
    randomize_batch_norms(model)
    return model
