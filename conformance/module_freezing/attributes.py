"""Modules whose attributes are read, written and aliased in various ways."""

from typing import Any

import torch
from torch import Tensor, nn


class Holder(nn.Module):
    """A module with the attributes that it is given."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__()
        for name, value in attributes.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)


def one_to_six() -> Tensor:
    return torch.arange(1, 7)


def _learned(*values: float) -> Tensor:
    return torch.tensor(values, requires_grad=True)


class EveryKind(Holder):
    def __init__(self) -> None:
        super().__init__(
            count=1,
            ratio=1.2,
            word="hello",
            accented="hi\xa1",
            counts=[1, 1],
            ratios=[1.0, 1.1],
            words=["hello", "world"],
            pairs=[(1, "Thai \u0e55\u0e57")],
            mixed=([1, 2], 3.2, "4.4", _learned(5.5)),
            table={"layer": [_learned(7.7)]},
            accented_table={"layer\xb1": [_learned(8.8)]},
            tensor=_learned(1.2, 2.4),
            tensors=[_learned(1.0, 2.0), _learned(3.0, 4.0)],
            optionals=[[_learned(3.3, 2.3), None]],
        )

    def forward(self, x: Tensor) -> list[str]:
        plain = [str(self.count), str(self.ratio), self.word, self.accented]
        lists = [str(self.counts), str(self.ratios), str(self.words), str(self.pairs)]
        nested = [str(self.mixed), str(self.table), str(self.accented_table)]
        return plain + lists + nested + [str(self.tensor), str(self.tensors), str(self.optionals)]


class Appends(Holder):
    def __init__(self) -> None:
        super().__init__(a=[11, 22])

    def forward(self, x: Tensor) -> list[int]:
        for i in range(3):
            self.a.append(i)
        return self.a


class ReturnsList(Holder):
    def __init__(self) -> None:
        super().__init__(a=[1, 2, 3])

    def forward(self, x: Tensor) -> list[int]:
        return self.a


class ReturnsDict(Holder):
    def __init__(self) -> None:
        super().__init__(a={"layer": "4", "layer2": "3"})

    def forward(self, x: Tensor) -> dict[str, str]:
        return self.a

    @torch.jit.export
    def extend(self, x: Tensor) -> dict[str, str]:
        self.a["layer"] += "1"
        return self.a


class ReturnsTensor(Holder):
    def __init__(self) -> None:
        super().__init__(a=torch.tensor([1.0, 2.0, 3.0]))

    def forward(self, x: Tensor) -> Tensor:
        return self.a


class WritesInTuple(Holder):
    def __init__(self) -> None:
        super().__init__(a=(one_to_six(), "hi"))

    def forward(self, x: Tensor) -> Tensor:
        if x[0] == 2.0:
            self.a[0][0] = 10
        return self.a[0].sum()


class WritesThroughView(Holder):
    def __init__(self) -> None:
        super().__init__(a=one_to_six())

    def forward(self, x: Tensor) -> Tensor:
        self.a.view(2, 3)[0][0] += 10
        return self.a.sum()


class WritesInList(Holder):
    def __init__(self) -> None:
        super().__init__(a=[one_to_six()])

    def forward(self, x: Tensor) -> Tensor:
        self.a[0][1] += 10
        return self.a[0].sum()


class WritesViewAttribute(Holder):
    def __init__(self) -> None:
        a = one_to_six()
        super().__init__(a=a, b=a.view(2, 3))

    def forward(self, x: Tensor) -> Tensor:
        self.b[1] += 10
        return self.a.sum()


class WritesViewInTuple(Holder):
    def __init__(self) -> None:
        a = one_to_six()
        nested = ([a.view(2, 3), torch.tensor([10])], 20)
        super().__init__(a=a, b={"layer": nested}, c=nested, d=(a.view(2, 3), 20))

    def forward(self, x: Tensor) -> Tensor:
        self.d[0][0] += 10
        return self.a.sum()


class _TensorAlsoInList(Holder):
    def __init__(self) -> None:
        a = one_to_six()
        super().__init__(a=a, b=[a, torch.tensor([10])])


class WritesTensorReadsList(_TensorAlsoInList):
    def forward(self, x: Tensor) -> Tensor:
        self.a[1] += 10
        return self.b[0].sum()


class WritesListReadsTensor(_TensorAlsoInList):
    def forward(self, x: Tensor) -> Tensor:
        self.b[0][0] += 10
        return self.a.sum()


class ContainersOverlap(Holder):
    def __init__(self) -> None:
        shared = one_to_six()
        super().__init__(b=[shared.view(3, 2), torch.tensor([10])], c=(20, shared.view(2, 3)))

    def forward(self, x: Tensor) -> Tensor:
        self.b[0][0] += 10
        return self.c[1].sum()


class ListsCopiedByScripting(Holder):
    def __init__(self) -> None:
        a = [1, 2, 3, 4, 5, 6]
        super().__init__(a=a, b=a, c=(a, 10))

    def forward(self, x: Tensor) -> str:
        self.b[1] += 10
        return str(self.a) + str(self.c)


class _ListAndPair(Holder):
    def __init__(self) -> None:
        super().__init__(a=[1, 2, 3, 4, 5, 6], b=([11], [10]))


class StoresListBesideWrittenOne(_ListAndPair):
    def forward(self, x: Tensor) -> str:
        self.b = (self.a, [12])
        other = self.b[1]
        other.append(7)
        return str(self.a) + str(other)


class WritesListThroughTuple(_ListAndPair):
    def forward(self, x: Tensor) -> str:
        pair = (self.a, [12])
        pair[0].append(7)
        return str(self.a)


class ReturnsSelf(Holder):
    def __init__(self) -> None:
        super().__init__(a=torch.ones(3))

    # TorchScript has no name for the class of a module.
    def forward(self, x: Tensor):  # type: ignore[no-untyped-def]
        return self


@torch.jit.script
class Point:
    def __init__(self, x: int, y: int) -> None:
        self.x = x
        self.y = y


class PrintsObject(Holder):
    def __init__(self) -> None:
        super().__init__(point=Point(2, 3))

    def forward(self, i: int) -> int:
        if i < 0:
            print(self.point)
        return i


class ChoosesObject(Holder):
    def __init__(self) -> None:
        super().__init__(first=Point(1, 0), second=Point(2, 0))

    def forward(self, take_first: bool) -> int:
        point = self.first if take_first else self.second
        return point.x


class Scaler:
    def __init__(self, factor: float) -> None:
        self.factor = factor

    def apply(self, x: Tensor) -> Tensor:
        return x * self.factor


class CallsObject(Holder):
    scaler: Scaler

    def __init__(self) -> None:
        super().__init__(scaler=Scaler(50.0))

    def forward(self, x: Tensor) -> Tensor:
        return self.scaler.apply(x)
