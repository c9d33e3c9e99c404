"""Models on the edge of what the passes that do not fold into a convolution may do."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.freezing.parts import IMAGE, Example, Parts, example


def build(model: str) -> Example:
    return example(globals()[model](), IMAGE)


class ComputedWeight(Parts):
    """A weight that is computed from constants is a constant."""

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(F.conv2d(x, self.conv.weight.flip(2) * 0.5))


class FreshTensorWritten(Parts):
    """A folded `ones_like` would carry one call's sum into the next."""

    def forward(self, x: Tensor) -> Tensor:
        total = torch.ones_like(self.k)
        total[:, :2].add_(x[:1, :2, :1, :1])
        return total * 2


class StateRead(Parts):
    """What is computed from state changes with it."""

    def forward(self, x: Tensor) -> Tensor:
        y = x + self.k.cos()
        self.k.add_(1)
        return y


class SignedZeros(Parts):
    """These constants compare equal, but a division tells them apart."""

    def __init__(self) -> None:
        super().__init__()
        self.plus, self.minus = nn.Buffer(torch.zeros(6)), nn.Buffer(-torch.zeros(6))
        self.up, self.down = 0.0, -0.0

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x / self.plus, x / self.minus, x / self.up, x / self.down]


class RandomNumbers(Parts):
    """Each call draws again."""

    def forward(self, x: Tensor) -> Tensor:
        return x + (torch.rand_like(self.k) > 2)


class DetachedThenReshaped(Parts):
    """A detached tensor has sizes of its own."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x * 2
        detached = y.detach()
        detached.unsqueeze_(0)
        return detached + 1, y + 1


class DetachedThenWritten(Parts):
    """A detached tensor shares its data."""

    def forward(self, x: Tensor) -> Tensor:
        y = x * 2
        y.detach().add_(1)
        return y


class DroppedOutThenWritten(Parts):
    """In eval mode, dropout returns its very input."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x * 2
        dropped = F.dropout(y, 0.5, training=False)
        dropped.add_(1)
        return dropped, y


class NativeDropoutThenWritten(Parts):
    """Unlike dropout, `native_dropout` returns a copy."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x * 2
        dropped, mask = torch.native_dropout(y, 0.5, False)
        dropped.add_(1)
        return dropped * mask, y


class _Linears(nn.Module):
    """Three linears for one input."""

    def __init__(self) -> None:
        super().__init__()
        self.q = nn.Linear(6, 4)
        self.k = nn.Linear(6, 6)
        self.v = nn.Linear(6, 4, bias=False)


class LinearsThenView(_Linears):
    """`view` needs contiguous results, and one linear has no bias."""

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self.q(x).view(-1), self.k(x).view(-1), self.v(x).view(-1)]


class LinearResultWritten(_Linears):
    """A write to one result must not show in another."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        query, key = self.q(x), self.k(x)
        return query.relu_(), key


class InputWrittenBetweenLinears(_Linears):
    """The two linears read different values."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.clone()
        query = self.q(x)
        x[0].mul_(3)
        return query, self.k(x)


class LinearWithVectorWeight(_Linears):
    """A 1-D weight drops the last axis."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.q(x), F.linear(x, self.k.bias)


class LinearWithBiasFromInput(_Linears):
    """The weights are constant, but one bias is not."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.q(x), F.linear(x, self.k.weight, x[0, 0, 0])


class LinearWithBroadcastBias(_Linears):
    """One bias has a single element."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.q(x), F.linear(x, self.k.weight, self.k.bias[:1])


class ResidualWithAlpha(Parts):
    """`alpha` scales the residual."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.conv(x), x, alpha=-2).relu()


class ResidualFirst(Parts):
    """The convolution is the second operand."""

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.conv(x)).relu()


class ResidualMadeLater(Parts):
    """The residual does not exist yet where the convolution is."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x)
        return (y + x.sin()).relu()


class ResidualFirstWithAlpha(Parts):
    """`alpha` scales the convolution."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.conv(x), alpha=-2).relu()


class ResidualBroadcast(Parts):
    """cuDNN does not broadcast."""

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv(x) + x[:1]).relu()


class ResidualOfInputBroadcast(Parts):
    """Both operands are known to have four axes, but the convolution has one channel."""

    def __init__(self) -> None:
        super().__init__()
        self.single = nn.Conv2d(4, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return (self.single(x) + x).relu()


class ResidualGivesBatchAxis(Parts):
    """The residual is as large as the result would be if the channels were a batch."""

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv(x[0]) + torch.cat([x, x])).relu()


class ResidualWider(Parts):
    """cuDNN does not promote."""

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv(x) + x.double()).relu()


class ResidualWritten(Parts):
    """The sum is stored in the residual, which is a result too."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        skip = x.clone()
        return skip.add_(self.conv(x)).relu(), skip


class ResidualWrittenBeforeRelu(Parts):
    """The residual changes after it was added."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        skip = x.clone()
        y = self.conv(x) + skip
        skip.mul_(3)
        return y.relu(), skip


class InputWrittenBeforeRelu(Parts):
    """The input changes after it was convolved."""

    def forward(self, x: Tensor) -> Tensor:
        x = x.clone()
        y = self.conv(x)
        x.mul_(3)
        return (y + x).relu()


class ConvReadBeforeRelu(Parts):
    """The convolution has a second reader."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.conv(x)
        return y.relu(), y


class SumReadBeforeRelu(Parts):
    """The sum has a second reader."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.conv(x) + x
        return y.relu(), y


class UnbatchedConvRelu(Parts):
    """cuDNN needs a batch axis."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x[0]).relu()


class OtherConvsThenRelu(Parts):
    """cuDNN fuses neither 1-D, transposed nor unevenly padded convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.line = nn.Conv1d(4, 4, 3)
        self.up = nn.ConvTranspose2d(4, 4, 3)
        self.same = nn.Conv2d(4, 4, 2, padding="same")

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self.line(x[:, :, 0]).relu(), self.up(x).relu(), self.same(x).relu()]


class LargeConstant(Parts):
    """Folding would store a quarter of a megabyte."""

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.k.repeat(1, 1, 128, 128) * x[0, 0, 0, 0]).amax()


class ConstantReturned(Parts):
    """The caller may write a result, so each call needs its own."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x + 1, torch.ones_like(self.k)


class Uninitialized(Parts):
    """Folding would save whatever the memory held."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.flatten(), torch.empty_like(self.k).flatten()])[: x.numel()]


class ConstantBranch(Parts):
    """Only the branch that is taken remains, and folds."""

    def forward(self, x: Tensor) -> Tensor:
        if bool(self.k.sum() > 0):
            return self.bn(self.conv(x))
        return x.cos()


class FailingConstant(Parts):
    """The call on constants fails, but is never reached."""

    def forward(self, x: Tensor) -> Tensor:
        return x if x.size(0) > 0 else x + self.k.view(3)


class BranchGivesWrittenList(Parts):
    """A literal in place of the list would lose the write."""

    def forward(self, x: Tensor) -> Tensor:
        sizes = [2, 4] if bool(self.k.sum() > 0) else [8]
        sizes.append(-1)
        return x.view(sizes)


class RunTimeDropout(Parts):
    """Whether it drops depends on the input."""

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, 1.0, training=x.size(0) > 1)


class ConvAddedToItself(Parts):
    """The residual is the convolution itself."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x)
        return (y + y).relu()


class NumberAsResidual(Parts):
    """cuDNN adds only tensors."""

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv(x) + x.size(0)).relu()


class RunTimeStride(Parts):
    """The stride depends on the input."""

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.conv.weight, stride=[x.size(0), 1]).relu()


class DoubleConvRelu(Parts):
    """cuDNN does not fuse float64."""

    def __init__(self) -> None:
        super().__init__()
        self.conv.double()

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x.double()).relu()
