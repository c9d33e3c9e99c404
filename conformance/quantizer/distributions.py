"""Streams of batches for observers to watch."""

import torch

Batches = list[torch.Tensor]


def normal() -> Batches:
    return list(torch.randn(3, 400))


def rectified() -> Batches:
    return list((torch.randn(3, 400) * 3).relu())


def heavy_tailed() -> Batches:
    return list(torch.empty(3, 400).cauchy_())


def widening() -> Batches:
    """Each batch makes the histogram resample."""
    return [torch.randn(200) * 1.7**step + step for step in range(6)]


def negative() -> Batches:
    return list(-2 - torch.rand(2, 200))


def constant() -> Batches:
    return [torch.full((10,), 2.5)] * 2


def zero_at_first() -> Batches:
    return [torch.zeros(100), torch.empty(0), torch.randn(300)]


def one_outlier() -> Batches:
    """So many small values that it pays to clip the large one."""
    return [torch.linspace(-1, 1, 21).repeat(20000), torch.tensor([40.0])]


def infinite() -> Batches:
    batches = normal()
    batches[1][:2] = torch.tensor([torch.inf, -torch.inf])
    return batches
