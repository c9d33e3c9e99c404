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
    "noise": Noise,
}


def layer(kind: str, train: bool = True) -> Built:
    module = nn.Sequential(nn.Softsign(), _LAYERS[kind]())
    fixtures.randomize_batch_norms(module)
    return module.train(train), (torch.randn(2, 3, 2, 4),)


def original_dropout(inplace: bool) -> Built:
    return nn.Sequential(nn.Dropout(0.5, inplace=inplace)), (torch.randn(1),)


def original_batch_norm() -> Built:
    return nn.Sequential(nn.BatchNorm2d(3)), (torch.randn(1, 3, 3, 3),)
