"""Many operators, each after a layer that the tuned engine runs in a layout of its own."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from conformance.freezing.parts import Example, example, layer

_CHANNELS = 4


def _by_rank(name: str, x: Tensor, *args: object) -> Tensor:
    """_by_rank("max_pool", image, 2) is max_pool2d(image, 2)."""
    result: Tensor = getattr(functional, f"{name}{x.dim() - 2}d")(x, *args)
    return result


def _linear_mode(x: Tensor) -> str:
    return {3: "linear", 4: "bilinear", 5: "trilinear"}[x.dim()]


def _written(x: Tensor) -> Tensor:
    x[:, 0] = 1
    return x


# Those whose decomposition is more than another name for them.
_OPERATORS: list[Callable[[Tensor], Tensor]] = [
    lambda x: functional.group_norm(x, 2, eps=0.1),
    lambda x: functional.group_norm(x.relu(), 1, torch.arange(4.0), torch.ones(4), 0.1),
    lambda x: functional.instance_norm(x, eps=0.1),
    lambda x: functional.layer_norm(x, x.shape[1:], eps=0.1),
    lambda x: functional.rms_norm(x, x.shape[-1:], eps=0.1),
    lambda x: functional.batch_norm(x, None, None, training=True, eps=0.1),
    lambda x: functional.batch_norm(x, torch.zeros(4), torch.full((4,), 2.0)),
    lambda x: functional.local_response_norm(x, 2),
    lambda x: functional.normalize(x, dim=1),
    lambda x: functional.log_softmax(x, 1),
    lambda x: functional.glu(x, 1),
    lambda x: functional.prelu(x, torch.full((4,), 0.3)),
    lambda x: functional.mish(functional.elu(x)),
    lambda x: _by_rank("max_pool", x, 2),
    lambda x: _by_rank("avg_pool", x, 2, 1, 1),
    lambda x: _by_rank("adaptive_avg_pool", x, 2),
    lambda x: _by_rank("adaptive_max_pool", x, 2),
    lambda x: _by_rank("lp_pool", x, 2, 2),
    lambda x: functional.interpolate(x, size=4),
    lambda x: functional.interpolate(x, size=4, mode=_linear_mode(x)),
    lambda x: functional.pad(x, (1, 0) * (x.dim() - 2), "reflect"),
    lambda x: functional.pad(x, (0, 1) * (x.dim() - 2), "replicate"),
    lambda x: functional.pad(x, (1, 0) * (x.dim() - 2), "circular"),
    lambda x: functional.channel_shuffle(x, 2),
    lambda x: functional.scaled_dot_product_attention(x, x, x),
    lambda x: functional.cosine_similarity(x, x.roll(1, 1)),
    lambda x: torch.einsum("nc...,nd...->ncd", x, x),
    lambda x: x.flatten(1).view(2, 2, -1).transpose(1, 2).contiguous(),
    lambda x: torch.stack(x.chunk(2, 1)[::-1], -1),
    lambda x: x.unfold(1, 2, 2).sum(-1),
    lambda x: x.std(1) + x.logsumexp(1) + x.norm(dim=1),
    lambda x: x.cumsum(1).tril(),
    lambda x: x.topk(2, 1).values,
    lambda x: x.gather(1, x.argmax(1, keepdim=True)),
    lambda x: x[:, torch.tensor([2, 0])].double().float(),
    lambda x: x.masked_fill(x > 0, torch.tensor(0.5)),
    lambda x: x.as_strided((2, 3), (1, 2)),
    _written,
]


class _Sweep(nn.Module):
    def __init__(self, first: nn.Module) -> None:
        super().__init__()
        self.first = first

    def forward(self, x: Tensor) -> list[Tensor]:
        return [operator(self.first(x)) for operator in _OPERATORS]


class _Gram(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x @ x.mT / 4


def after(kind: str) -> Example:
    if kind == "Linear":
        return example(_Sweep(nn.Linear(5, 3)), (2, _CHANNELS, 5))
    if kind == "matmul":
        return example(_Sweep(_Gram()), (2, _CHANNELS, 5))
    rank = int(kind[-2])
    return example(_Sweep(layer("Conv", rank, 2, _CHANNELS, 2)), (2, 2) + (4,) * rank)


class _ProductAndConstant(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x @ x.T, torch.tensor(0.0)


def product_and_constant() -> Example:
    return example(_ProductAndConstant(), (4, 4))
