"""Scripted models that return ranks which are easily inferred wrong."""

import torch
import torch.nn.functional as F
from torch import Tensor

from conformance.freezing.parts import IMAGE, Example, Parts, example


def build(model: str) -> Example:
    return example(globals()[model](), IMAGE)


class ReshapedInPlace(Parts):
    def forward(self, x: Tensor) -> int:
        y = self.conv(x)
        y.unsqueeze_(0)
        return y.dim()


class ResizedAsOut(Parts):
    def forward(self, x: Tensor) -> int:
        y = x.flatten()[:0].clone()
        torch.add(self.conv(x), 1, out=y)
        return y.dim()


class CheckedInAnotherBranch(Parts):
    def forward(self, x: Tensor) -> int:
        y = self.conv(x).squeeze()
        if x.size(0) > 5:  # noqa: SIM102
            if y.dim() != 2:
                raise ValueError("not a matrix")
        return y.dim()


class ComparedButNotChecked(Parts):
    def forward(self, x: Tensor) -> tuple[Tensor, int]:
        y = self.conv(x).squeeze()
        z = y.cos() if y.dim() == 2 else y.sin()
        return z, y.dim()


class SizeIsChecked(Parts):
    def forward(self, x: Tensor) -> int:
        y = self.conv(x).squeeze()
        if y.size(0) != 2:
            raise ValueError("not a pair")
        return y.dim()


class OperatorsThatChangeIt(Parts):
    def forward(self, x: Tensor) -> list[int]:
        no_axes: list[int] = []
        return [
            F.linear(x[:, :, :, :4], self.bn.running_var).dim(),
            (x[0].squeeze() + self.conv(x).squeeze()).dim(),
            x.sum(no_axes).dim(),
        ]
