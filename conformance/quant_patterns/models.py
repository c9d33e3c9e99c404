"""FX graphs that between them take every branch of PyTorch's fusion matcher."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx


class ConvSubclass(nn.Conv2d):
    pass


class _Layers(nn.Module):
    def __init__(self, body: Callable[[Any, Any], Any]) -> None:
        super().__init__()
        self.body = body
        self.conv = nn.Conv2d(2, 2, 1)
        self.subclass = ConvSubclass(2, 2, 1)
        self.norm = nn.BatchNorm2d(2)
        self.norm1d = nn.BatchNorm1d(2)
        self.linear = nn.Linear(2, 2)
        self.relu = nn.ReLU()
        self.observer = quantization.MinMaxObserver()
        self.fake = quantization.FakeQuantize()
        self.weight = nn.Parameter(torch.ones(2, 2))

    def forward(self, x: torch.Tensor) -> Any:
        return self.body(self, x)


class _LeafTracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True


def _trace(body: Callable[[Any, Any], Any]) -> fx.GraphModule:
    layers = _Layers(body)
    return fx.GraphModule(layers, _LeafTracer().trace(layers))


def modules() -> fx.GraphModule:
    """Chains of modules: a subclass, a norm of the wrong rank, and a second reader."""

    def body(m: Any, x: Any) -> Any:
        x = m.observer(m.relu(m.norm(m.conv(x))))
        x = m.fake(F.relu(m.norm(m.subclass(x))))
        shared = m.conv(m.relu(m.norm1d(m.conv(x))))
        return m.norm1d(m.linear(m.relu(shared) + shared))

    return _trace(body)


def functions() -> fx.GraphModule:
    def body(m: Any, x: Any) -> Any:
        x = m.observer(F.relu(F.conv2d(x, m.weight)))
        x = torch.relu(F.linear(x, m.weight))  # Only add and mul fuse with torch.relu.
        x = m.fake(torch.relu(torch.mul(m.relu(x + x), x)))
        return m.observer(F.relu(F.linear(m.weight, x)))

    return _trace(body)


def methods() -> fx.GraphModule:
    def body(m: Any, x: Any) -> Any:
        x = m.fake(m.observer(m.conv(x).relu()).sigmoid_())
        return m.observer(m.observer(x.view(-1)).abs())

    return _trace(body)


def float16_emulation() -> fx.GraphModule:
    """A method with the right argument, with another, and with it by keyword."""

    def body(m: Any, x: Any) -> Any:
        y = F.relu(F.linear(x.dequantize(), m.weight))
        unmarked = F.relu(F.linear(x.float(), m.weight)).to(torch.float16)
        right = m.observer(y.to(torch.float16))
        return right, y.to(torch.float32), y.to(dtype=torch.float16), y.half(), unmarked

    return _trace(body)


def literal_operands() -> fx.GraphModule:
    """Calls whose first argument is a number, a list or missing."""

    def body(m: Any, x: Any) -> Any:
        x = m.relu(m.relu(2 + x) + 2)
        x = m.observer(torch.cat([x, x]))
        x = m.relu(m.conv(input=x))
        return m.relu(input=m.conv(torch.relu(torch.add(input=x, other=x))))

    return _trace(body)


def _network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(2, 2, 1), nn.Hardswish(), nn.Flatten(), nn.Linear(2, 2), nn.ReLU()),
    )


def observed() -> fx.GraphModule:
    mapping = quantization.get_default_qconfig_mapping()
    return quantize_fx.prepare_fx(_network().eval(), mapping, (torch.ones(1, 2, 2, 2),))


def fake_quantized() -> fx.GraphModule:
    mapping = quantization.get_default_qat_qconfig_mapping()
    return quantize_fx.prepare_qat_fx(_network().train(), mapping, (torch.ones(1, 2, 2, 2),))
