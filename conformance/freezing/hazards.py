"""Models on the edge of what a fold into a convolution may do."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.freezing.parts import IMAGE, Example, Parts, example


def build(model: str) -> Example:
    return example(globals()[model](), IMAGE)


class ReusedConv(Parts):
    """One convolution, called twice, with a different BatchNorm each time."""

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x)) + self.bn2(self.conv(-x))


class WeightReturned(Parts):
    """The weight has a reader that must not see it scaled."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.bn(self.conv(x)), self.conv.weight * x[0, 0, 0, 0]


class InputWrittenBetween(Parts):
    """The folded convolution must not move down past this write."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.clone()
        y = self.conv(x)
        x.mul_(3)
        return self.bn(y), x


class TwoBatchNorms(Parts):
    """The second folds only after the first has."""

    def __init__(self) -> None:
        super().__init__()
        self.bn2 = nn.BatchNorm2d(4, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.bn(self.conv(x)))


class PermutedWeight(Parts):
    """The output channels of the weight are not its outermost axis in memory."""

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(F.conv2d(x, self.conv.weight.transpose(0, 1)))


class InPlaceArithmetic(Parts):
    """Nothing else sees what is overwritten."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x).mul_(self.k).add_(self.k).div_(3).sub_(1)


class ConstantFirst(Parts):
    """Addition and multiplication commute."""

    def forward(self, x: Tensor) -> Tensor:
        return self.k + self.k * self.conv(x)


class ConstantFirstWithAlpha(Parts):
    """Here `alpha` scales the convolution, not the constant."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.k, self.conv(x), alpha=-2)


class SubtractedFromConstant(Parts):
    """Subtraction does not commute."""

    def forward(self, x: Tensor) -> Tensor:
        return self.k - self.conv(x)


class ConstantWithoutBatchAxis(Parts):
    """A constant of shape (C, 1, 1) is per channel."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x) * self.k[0] + self.k[0]


class TransposedArithmetic(Parts):
    """The output channels of a transposed weight are spread over its groups."""

    def __init__(self) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(4, 4, 3, stride=2, groups=2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.up(x) * self.k - self.k


class ConvReturned(Parts):
    """The convolution is a result itself."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.conv(x)
        return self.bn(y), y


class ConvReadAfterArithmetic(Parts):
    """The convolution has a second reader."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.conv(x)
        return y * self.k, y + self.k


class ConvReadAfterNegation(Parts):
    """A fold would convolve twice."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.conv(x)
        return -y, y.cos()


class ViewSeesInPlaceArithmetic(Parts):
    """The view is taken before the write, and read after it."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x)
        flat = y.flatten()
        y.add_(self.k)
        return flat


class BatchStatistics(Parts):
    """Running statistics exist, but the batch's are used, and update them."""

    def forward(self, x: Tensor) -> Tensor:
        mean, variance = self.k.view(4), self.bn.running_var
        y = F.batch_norm(self.conv(x), mean, variance, training=True)
        return y + self.k


class BatchStatisticsOnConstants(Parts):
    """The batch's statistics are used, and no state changes."""

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(self.conv(x), None, None, self.bn.weight, training=True)


class StatisticsWritten(Parts):
    """The mean is state."""

    def forward(self, x: Tensor) -> Tensor:
        self.k.add_(1)
        return F.batch_norm(self.conv(x), self.k.view(4), self.bn.running_var)


class WeightWrittenLater(Parts):
    """The write shows only in the second call."""

    def __init__(self) -> None:
        super().__init__()
        self.kernel = nn.Buffer(torch.randn(4, 4, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn(F.conv2d(x, self.kernel))
        self.kernel[0].mul_(2)
        return y


class BiasFromInput(Parts):
    """The weight is constant, but the bias is not."""

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(F.conv2d(x, self.conv.weight, x[0, :, 0, 0]))


class ScaleFromInput(Parts):
    """The statistics are constant, but the scale is not."""

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(self.conv(x), self.k.view(4), self.bn.running_var, x[0, :, 0, 0])


class ZeroVariance(Parts):
    """An infinite scale gives infinities, where infinite weights would give NaN."""

    def __init__(self) -> None:
        super().__init__()
        self.k.fill_(-0.5)

    def forward(self, x: Tensor) -> Tensor:
        return torch.batch_norm(
            self.conv(x), None, None, self.k.view(4), self.k.view(4), False, 0.1, 0.5, False
        )


class DividedByZero(Parts):
    """Each result is infinite, and none is NaN."""

    def __init__(self) -> None:
        super().__init__()
        self.k[:, 1] = 0

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x) / self.k


class OverflowingWeights(Parts):
    """The products are finite, but the scaled weights would not be."""

    def __init__(self) -> None:
        super().__init__()
        self.large = nn.Conv2d(4, 4, 1, bias=False)
        self.large.weight.data.mul_(1e20)

    def forward(self, x: Tensor) -> Tensor:
        return self.large(x * 1e-20) * 1e20


class UnderflowingWeights(Parts):
    """The products are ordinary, but the scaled weights would be zero."""

    def __init__(self) -> None:
        super().__init__()
        self.small = nn.Conv2d(4, 4, 1, bias=False)
        self.small.weight.data.mul_(1e-25)

    def forward(self, x: Tensor) -> Tensor:
        return self.small(x * 1e25) * 1e-25


class DividesConstant(Parts):
    """The convolution is the divisor."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.div(self.k, self.conv(x * 0))


class FloorDivision(Parts):
    """Rounding is not linear."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.div(self.conv(x), self.k, rounding_mode="floor")


class AlongBatch(Parts):
    """The constant has as many elements as there are channels, on another axis."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(torch.cat([x, x])) * self.k.view(4, 1, 1, 1)


class AlongHeight(Parts):
    """A constant of shape (C, 1) varies along the height."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x[:, :, :4]) + self.k.view(4, 1)


class WidensRank(Parts):
    """The result gains a leading axis."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x) + self.k.view(1, 1, 4, 1, 1)


class WidensUnbatched(Parts):
    """The constant gives an unbatched result a batch axis."""

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x[0]) * self.k


class WidensChannels(Parts):
    """One channel is broadcast to four."""

    def __init__(self) -> None:
        super().__init__()
        self.single = nn.Conv2d(4, 1, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.single(x) * self.k


class WidensToComplex(Parts):
    """The result is complex."""

    def __init__(self) -> None:
        super().__init__()
        self.turn = nn.Buffer(torch.tensor([1j]))

    def forward(self, x: Tensor) -> Tensor:
        return torch.view_as_real(self.conv(x) * self.turn)


class AccumulatesIntoConstant(Parts):
    """The constant is the one that is overwritten."""

    def forward(self, x: Tensor) -> Tensor:
        return self.k.add_(self.conv(x[:1, :, :1, :1])).clone()


class SubtractedFromNumber(Parts):
    """This is `rsub`."""

    def forward(self, x: Tensor) -> Tensor:
        return 1 - self.conv(x)


class IntegerConv(Parts):
    """Integer weights cannot take a fraction in."""

    def __init__(self) -> None:
        super().__init__()
        self.kernel = nn.Buffer(torch.randint(-5, 5, (4, 4, 1, 1)))

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d((4 * x).long(), self.kernel) * 0.5


class UnderAutocast(Parts):
    """The convolution gives bfloat16, which the constant widens again."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return (self.conv(x * 0) + self.k).sign()


class ConstantsUnderAutocast(Parts):
    """A product of constants has autocast's dtype too."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast("cpu", torch.bfloat16):
            return x.sign(), (self.k.view(2, 2) @ self.k.view(2, 2)) * (x[0, 0, 0, 0] * 0)


class RunTimeEps(Parts):
    """The BatchNorm's `eps` depends on the input."""

    def forward(self, x: Tensor) -> Tensor:
        mean, variance = self.k.view(4), self.bn.running_var
        return F.batch_norm(self.conv(x), mean, variance, eps=float(x.size(0)))


class RunTimeAlpha(Parts):
    """`alpha` depends on the input."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.conv(x), self.k[0], alpha=x.size(0))


class RunTimeGroups(Parts):
    """The groups, and so the place of each output channel, depend on the input."""

    def forward(self, x: Tensor) -> Tensor:
        weight = self.conv.weight[:, :2]
        return F.conv_transpose2d(x, weight, groups=x.size(0)) * self.k[0]


class RunTimeTransposition(Parts):
    """Which axis of the weight holds the output channels depends on the input."""

    def forward(self, x: Tensor) -> Tensor:
        ones, zeros = [1, 1], [0, 0]
        y = torch.convolution(x, self.conv.weight, None, ones, zeros, ones, x.size(0) > 1, zeros, 1)
        return y * self.k[0]


class UnevenStatistics(Parts):
    """This model raises, and must go on doing so."""

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(self.conv(x), self.k.view(4)[:1], self.bn.running_var)


class _Matrices(Parts):
    """A square weight and a bias, for a product that a BatchNorm follows."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.norm = nn.BatchNorm1d(4)


class Addmm(_Matrices):
    """The weight of `addmm` is transposed."""

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(torch.addmm(self.linear.bias, x.view(-1, 4), self.linear.weight))


class ScaledAddmm(_Matrices):
    """`beta` scales the bias."""

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(torch.addmm(self.linear.bias, x.view(-1, 4), self.linear.weight, beta=3))


class AddmmWithAlpha(_Matrices):
    """`alpha` scales the product, and commutes with the fold."""

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(torch.addmm(self.linear.bias, x.view(-1, 4), self.linear.weight, alpha=3))


class OnlyScaleIsUniform(_Matrices):
    """The BatchNorm works along another axis than the channels, where its shift varies."""

    def forward(self, x: Tensor) -> Tensor:
        bias = self.k.view(4)
        return F.batch_norm(self.linear(x[..., :4]), bias, torch.ones_like(bias))


class OnlyShiftIsUniform(_Matrices):
    """The BatchNorm works along another axis than the channels, where its scale varies."""

    def forward(self, x: Tensor) -> Tensor:
        bias = self.k.view(4)
        return F.batch_norm(self.linear(x[..., :4]), torch.zeros_like(bias), bias)


class OtherNumberOfChannels(_Matrices):
    """The BatchNorm has six channels, and the layer four."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(6)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.linear(x[:, 0, :, :4]))


class AddmmWithMatrixBias(_Matrices):
    """The bias varies along the rows too."""

    def forward(self, x: Tensor) -> Tensor:
        weight = self.linear.weight
        return self.norm(torch.addmm(weight, x[0, :, 0, :4], weight))


class VectorWeight(_Matrices):
    """A 1-D weight drops the last axis, and has no channels."""

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(F.linear(x[:, :, 0, :4], self.linear.bias))
