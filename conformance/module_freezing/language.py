"""The parts of TorchScript that graft carries through without knowing them."""

import enum
import warnings
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.ao import quantization

from conformance.module_freezing.attributes import Holder, Point


class Loops(Holder):
    def __init__(self) -> None:
        super().__init__(linear=nn.Linear(2, 2), limit=3)

    def forward(self, x: Tensor) -> tuple[Tensor, int]:
        steps = 0
        for i in range(10):
            if i == 1:
                continue
            if i > self.limit:
                break
            x = self.linear(x).tanh()
        while x.abs().sum() < 20:
            x = x * 2 + 0.5
            steps += 1
        return x, steps


class Branches(Holder):
    def __init__(self) -> None:
        super().__init__(up=nn.Conv2d(1, 2, 1), down=nn.Conv2d(1, 2, 2, padding="same"))

    def forward(self, x: Tensor, bias: Tensor | None = None, scale: float = 2.0) -> Tensor:
        image = x.reshape(1, 1, 2, 2)
        if x.dim() != 2:
            raise ValueError(f"{x.dim()} axes")
        if bias is not None:
            return self.up(image) + bias
        return self.up(image) * scale if x.sum() > 0 else self.down(image) / scale


class Containers(nn.Module):
    def forward(self, x: Tensor) -> dict[str, list[Tensor]]:
        sizes = [1]
        sizes.append(x.numel())
        first, second = x.chunk(2)
        rows = {"first": [first], "flat": [x.reshape(sizes)]}
        rows["first"].append(torch.cat([second, first]))
        numbers: list[float] = x.flatten().tolist()
        triple = (numbers[0], x, [x[None, :, 0]])
        rest = triple[1:]
        rows["rest"] = rest[1] + [rest[0][x > 0], torch.tensor(sorted(numbers))]
        return rows


class Level(enum.Enum):
    LOW = 1
    HIGH = 2


class Result(NamedTuple):
    value: Tensor
    label: str


class NamedThings(Holder):
    def __init__(self) -> None:
        super().__init__(level=Level.HIGH, either=3)

    def forward(self, x: Tensor) -> tuple[Tensor, str]:
        level = self.level if x.size(0) > 1 else Level.LOW
        either: int | Tensor = x
        if x.sum() > 0:
            either = self.either
        if isinstance(either, int):
            x = x + either
        point = Point(level.value, x.size(1))
        result = Result(x.to(torch.float64) * point.x * point.y, f"{level.name} {x.device}")
        return result.value, result.label


class Contexts(Holder):
    def __init__(self) -> None:
        super().__init__(linear=nn.Linear(2, 2))

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            y = self.linear(x)
        if x.dim() > 2:
            warnings.warn("many axes", stacklevel=2)
        return y + x


class Autocasts(Holder):
    def __init__(self) -> None:
        super().__init__(weight=torch.randn(2, 2))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            reduced = torch.mm(x, self.weight)
        return reduced, torch.mm(x, self.weight)


def _negated(x: Tensor) -> Tensor:
    return -x


class Awaits(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.jit._awaitable_wait(torch.jit._awaitable(_negated, x)) + 1


class Recurrent(Holder):
    def __init__(self) -> None:
        super().__init__(lstm=nn.LSTM(2, 3), head=nn.Linear(3, 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x.unsqueeze(1))[0])


def dynamically_quantized() -> nn.Module:
    torch.backends.quantized.engine = "fbgemm"
    return quantization.quantize_dynamic(Recurrent().eval())
