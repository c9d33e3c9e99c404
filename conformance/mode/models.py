"""Layers that depend on the mode, with none of their defaults."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tools import fixtures

Built = tuple[nn.Module, tuple[Any, ...]]


class Attention(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        p = 0.3 if self.training else 0.0
        return functional.scaled_dot_product_attention(x, x, x, dropout_p=p)


class MultiheadAttention(nn.Module):
    def __init__(self, need_weights: bool) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, dropout=0.3)
        self.need_weights = need_weights

    def forward(self, x: Tensor) -> Any:
        return self.attention(x[0], x[0], x[0], need_weights=self.need_weights)[0]


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.RNNBase], **options: Any) -> None:
        super().__init__()
        self.layers = kind(4, 2, num_layers=2, dropout=0.3, bias=False, **options)  # type: ignore[call-arg, arg-type]

    def forward(self, x: Tensor) -> Any:
        return self.layers(x[0])[0]


class Twice(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Any:
        return self.inner(self.inner(x).sin())


class AlwaysDropout(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.dropout(x, 0.3, training=True)


class Noise(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + torch.randn_like(x)


class UnreadNoise(nn.Module):
    """As in wav2vec2, whose layers are skipped at random in train mode only."""

    def forward(self, x: Tensor) -> Tensor:
        torch.rand([])
        return x * 2


class FixedNorm(nn.Module):
    batch_statistics: torch.jit.Final[bool]

    def __init__(self, batch_statistics: bool) -> None:
        super().__init__()
        self.batch_statistics = batch_statistics
        self.running_mean = nn.Buffer(torch.randn(3))
        self.running_var = nn.Buffer(torch.rand(3) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        return functional.batch_norm(x, mean, variance, None, None, self.batch_statistics, 0.0)


class StochasticDepth(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return x * x.new_empty(x.size(0), 1, 1, 1).bernoulli_(0.5) / 0.5
        return x


class MovingAverage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.average = nn.Buffer(torch.zeros(4))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self.average.mul_(0.9).add_(x.detach().mean([0, 1, 2]), alpha=0.1)
        return x - self.average


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.calls = nn.Buffer(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.calls.add_(1)


def _batch_norm(**options: Any) -> nn.Module:
    return nn.BatchNorm2d(3, **({"eps": 0.02, "momentum": 0.3} | options))


_LAYERS: dict[str, Callable[[], nn.Module]] = {
    "dropout": lambda: nn.Dropout(0.3),
    "dropout_": lambda: nn.Dropout(0.3, inplace=True),
    "feature_dropout": lambda: nn.Dropout2d(0.3),
    "feature_dropout_": lambda: nn.Dropout2d(0.3, inplace=True),
    "alpha_dropout": lambda: nn.AlphaDropout(0.3),
    "feature_alpha_dropout": lambda: nn.FeatureAlphaDropout(0.3),
    "batch_norm": _batch_norm,
    "batch_norm_twice": lambda: Twice(_batch_norm()),
    "untracked_batch_norm": lambda: _batch_norm(track_running_stats=False),
    "cumulative_batch_norm": lambda: _batch_norm(momentum=None),
    "instance_norm": lambda: nn.InstanceNorm2d(3, 0.02, 0.3, track_running_stats=True),
    "untracked_instance_norm": lambda: nn.InstanceNorm2d(3, affine=True),
    "rrelu": lambda: nn.RReLU(0.1, 0.6),
    "rrelu_": lambda: nn.RReLU(0.1, 0.6, inplace=True),
    "lstm": lambda: Recurrent(nn.LSTM),
    "gru": lambda: Recurrent(nn.GRU),
    "rnn_tanh": lambda: Recurrent(nn.RNN),
    "rnn_relu": lambda: Recurrent(nn.RNN, nonlinearity="relu"),
    "attention": Attention,
    "multihead": lambda: MultiheadAttention(need_weights=False),
    "multihead_with_weights": lambda: MultiheadAttention(need_weights=True),
    "always_dropout": lambda: nn.Sequential(nn.Dropout(0.3), AlwaysDropout()),
    "lone_dropout": AlwaysDropout,
    "always_batch_statistics": lambda: FixedNorm(batch_statistics=True),
    "frozen_statistics": lambda: FixedNorm(batch_statistics=False),
    "noise": Noise,
    "unread_noise": UnreadNoise,
    "spectral_norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Conv2d(3, 3, 1)),
    "stochastic_depth": lambda: nn.Sequential(nn.Dropout(0.3), StochasticDepth()),
    "lone_stochastic_depth": StochasticDepth,
    "moving_average": lambda: nn.Sequential(nn.Dropout(0.3), MovingAverage()),
    "dropout_and_noise": lambda: nn.Sequential(nn.Dropout(0.3), Noise()),
    "dropout_and_counter": lambda: nn.Sequential(nn.Dropout(0.3), Counter()),
}


def layer(kind: str, train: bool = True) -> Built:
    module = nn.Sequential(nn.Softsign(), _LAYERS[kind]())
    fixtures.randomize_batch_norms(module)
    return module.train(train), (torch.randn(2, 3, 2, 4),)


def traced_in_script() -> Built:
    inputs = (torch.randn(2, 3, 2, 4),)
    traced = torch.jit.trace(_batch_norm(), inputs, check_trace=False)
    return nn.Sequential(nn.Dropout(0.3), traced), inputs


def original_dropout(inplace: bool) -> Built:
    return nn.Sequential(nn.Dropout(0.5, inplace=inplace)), (torch.randn(1),)


def original_batch_norm() -> Built:
    return nn.Sequential(nn.BatchNorm2d(3)), (torch.randn(1, 3, 3, 3),)
