"""Modules with submodules, forks and further methods."""

import torch
from torch import Tensor, nn
from torch.ao import quantization

from conformance.module_freezing.attributes import Holder


class SumsNumbers(Holder):
    def __init__(self) -> None:
        super().__init__(a=11, b=2)

    def forward(self, x: Tensor) -> int:
        return self.a + self.b

    @torch.jit.export
    def answer(self) -> int:
        return 42


class AssignsNumber(Holder):
    def __init__(self) -> None:
        super().__init__(a=12, b=2)

    def forward(self, x: Tensor) -> int:
        self.b = 30
        return self.a + self.b


class AssignsAtTwoLevels(Holder):
    def __init__(self) -> None:
        super().__init__(sub1=SumsNumbers(), sub2=AssignsNumber(), a=3, b=4)

    def forward(self, x: Tensor) -> int:
        self.b = 20
        return self.sub1(x) + self.a + self.b + self.sub2(x)


class CallsHelper(Holder):
    def __init__(self) -> None:
        super().__init__(sub=SumsNumbers(), a=3, b=4)

    def forward(self, x: Tensor) -> int:
        self.b = 20
        return self._helper(x) + self.a + self.b

    def _helper(self, x: Tensor) -> int:
        return self.sub(x)


class SumsTwoSubmodules(Holder):
    def __init__(self) -> None:
        super().__init__(sub1=SumsNumbers(), sub2=SumsNumbers())

    def forward(self, x: Tensor) -> int:
        return self.sub1(x) + self.sub2(x)


class IgnoresSubmodule(Holder):
    def __init__(self) -> None:
        super().__init__(sub=SumsNumbers())

    def forward(self, x: Tensor) -> int:
        return 1


class _TwoMatrices(Holder):
    def __init__(self) -> None:
        super().__init__(a=torch.randn(2, 2), b=torch.randn(2, 2))


class Affine(_TwoMatrices):
    def forward(self, x: Tensor) -> Tensor:
        return self.a * self.b + x


class Forks(Holder):
    def __init__(self) -> None:
        super().__init__(sub=Affine(), c=torch.randn(2, 2))

    def forward(self, x: Tensor) -> Tensor:
        future = torch.jit.fork(self.sub.forward, x)
        return self.sub(x) + torch.jit.wait(future) + self.c


class ForksTwice(Holder):
    def __init__(self) -> None:
        super().__init__(sub=Forks(), d=1)

    def forward(self, x: Tensor) -> Tensor:
        future = torch.jit.fork(self.sub.forward, x)
        product = self.sub(x) * torch.jit.wait(future)
        self.d = 2
        return product + self.d


def _doubled(x: Tensor) -> Tensor:
    return x * 2


class ForksFunction(_TwoMatrices):
    def forward(self, x: Tensor) -> Tensor:
        future = torch.jit.fork(_doubled, self.a)
        return _doubled(self.b) + torch.jit.wait(future)


class ForksMethod(_TwoMatrices):
    @torch.jit.export
    def times_a(self, x: Tensor) -> Tensor:
        return x * self.a

    @torch.jit.export
    def times_b(self, x: Tensor) -> Tensor:
        return x * self.b

    def forward(self, x: Tensor) -> Tensor:
        future = torch.jit.fork(self.times_a, self.b)
        return self.times_b(self.a) + torch.jit.wait(future)


class _TwoVectors(Holder):
    def __init__(self) -> None:
        super().__init__(a=torch.tensor([1.1]), b=torch.tensor([2.2]))


class WritesOnRequest(_TwoVectors):
    def forward(self, x: Tensor) -> Tensor:
        return self.a + self.b

    @torch.jit.export
    def write_a(self, x: Tensor) -> Tensor:
        self.a[0] += 10
        return self.b

    @torch.jit.export
    def write_b(self, x: Tensor) -> Tensor:
        self.b[0] += 20
        return self.a


class WritesOneInEachMethod(_TwoVectors):
    def forward(self, x: Tensor) -> Tensor:
        self.b += 10
        return self.a + self.b

    @torch.jit.export
    def write_a(self, x: Tensor) -> Tensor:
        self.a[0] += 10
        return self.b + self.a


class AssignsOnRequest(Holder):
    def __init__(self) -> None:
        super().__init__(a=1.1, b=2.2)

    def forward(self, x: Tensor) -> float:
        return self.a + self.b

    @torch.jit.export
    def write_a(self, x: Tensor) -> float:
        self.a = 10.0
        return self.b


class _WritesB(Holder):
    def forward(self, x: Tensor) -> Tensor:
        return self.sub.write_b(x) + self.b


class SharesClass(Holder):
    def __init__(self) -> None:
        inner = _WritesB(sub=WritesOnRequest(), b=torch.tensor([3.3]))
        super().__init__(sub1=WritesOnRequest(), sub2=inner, a=torch.tensor([4.4]))

    def forward(self, x: Tensor) -> Tensor:
        return self.sub1.write_a(x) + self.sub2(x) + self.a


class _ReadsA(Holder):
    # It returns a tensor or a float.
    def forward(self, x: Tensor):  # type: ignore[no-untyped-def]
        return self.sub.a


class _WritesThenReads(Holder):
    # It returns a tensor or a float.
    def forward(self, x: Tensor):  # type: ignore[no-untyped-def]
        return self.sub1.write_a(x) + self.sub2(x)


def shares_tensors() -> nn.Module:
    shared = WritesOnRequest()
    return _WritesThenReads(sub1=shared, sub2=_ReadsA(sub=shared))


def shares_numbers() -> nn.Module:
    """Scripting gives each use of the shared module numbers of its own."""
    shared = AssignsOnRequest()
    return _WritesThenReads(sub1=shared, sub2=_ReadsA(sub=shared))


class _Reads(Holder):
    def forward(self, x: Tensor) -> Tensor:
        return self.a


class _Writes(Holder):
    def forward(self, x: Tensor) -> Tensor:
        self.a[0] = 3.3
        return self.a


class _Pair(Holder):
    def forward(self, x: Tensor) -> Tensor:
        return self.sub2(x) + self.sub1(x)


def pair_of_readers() -> nn.Module:
    return _Pair(sub1=_Reads(a=torch.rand(1), b=2.2), sub2=_Reads(a=torch.rand(1), b=2.2))


def pair_of_writers() -> nn.Module:
    return _Pair(sub1=_Writes(a=torch.rand(1), b=2.2), sub2=_Writes(a=torch.rand(1), b=2.2))


class ReturnsSubmodule(Holder):
    def __init__(self) -> None:
        super().__init__(conv=nn.Conv2d(1, 2, 3))

    # TorchScript has no name for the class of a module.
    def forward(self, x: Tensor):  # type: ignore[no-untyped-def]
        return self.conv


class LacksForward(Holder):
    def __init__(self) -> None:
        super().__init__(linear=nn.Linear(2, 1))

    @torch.jit.export
    def project(self, x: Tensor) -> Tensor:
        return self.linear(x)


class Classifier(Holder):
    def __init__(self) -> None:
        super().__init__(
            conv1=nn.Conv2d(1, 2, 3),
            conv2=nn.Conv2d(2, 3, 3),
            dropout1=nn.Dropout2d(0.25),
            dropout2=nn.Dropout(0.5),
            fc1=nn.Linear(12, 5),
            fc2=nn.Linear(5, 3),
        )

    def forward(self, x: Tensor) -> Tensor:
        features = nn.functional.max_pool2d(self.conv2(self.conv1(x).relu()), 2)
        hidden = self.fc1(self.dropout1(features).flatten(1)).relu()
        return self.fc2(self.dropout2(hidden)).log_softmax(1)


def convolution() -> nn.Module:
    return nn.Conv2d(2, 3, 4, 2, 1)


class _TwoHelpers(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return self.square(x) + self.twice(x)

    def square(self, x: Tensor) -> Tensor:
        return x * x

    def twice(self, x: Tensor) -> Tensor:
        return x + x


class _Delegates(Holder):
    def forward(self, x: Tensor) -> Tensor:
        return self.sub(x)


def submodule_with_helpers() -> nn.Module:
    return _Delegates(sub=_TwoHelpers())


def quantized_with_shared_classes() -> nn.Module:
    torch.backends.quantized.engine = "fbgemm"
    children = [_Delegates(sub=nn.Conv2d(1, 1, 1)) for _ in range(2)]
    model = quantization.QuantWrapper(nn.Sequential(nn.Conv2d(1, 1, 1), *children)).eval()
    model.qconfig = quantization.default_qconfig
    quantization.prepare(model, inplace=True)
    model(torch.randn(4, 1, 4, 4))
    return quantization.convert(model)


class _ReturnsPair(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x + 1, x + 2


class UnpacksPair(Holder):
    def __init__(self) -> None:
        super().__init__(sub=_ReturnsPair())

    def forward(self, x: Tensor) -> Tensor:
        first, second = self.sub(x)
        return first + second


class MethodCallsForward(Holder):
    def __init__(self) -> None:
        super().__init__(offset=nn.Parameter(torch.rand(2, 2)))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.offset

    @torch.jit.export
    def predict(self, x: Tensor) -> Tensor:
        return self.forward(x + x)
