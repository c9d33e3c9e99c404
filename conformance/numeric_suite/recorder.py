"""What PyTorch does for the steps of steps.proto."""

import contextlib
import copy
import dataclasses
import json
import pkgutil
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.ao import quantization
from torch.ao.ns import _numeric_suite as suite
from torch.ao.quantization import quantize_fx

from tools.fixtures import torchscript_bytes
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, step


@dataclasses.dataclass
class Converted:
    engine: str
    fused: fx.GraphModule
    int8: fx.GraphModule


@contextlib.contextmanager
def _engine(name: str) -> Iterator[None]:
    # "x86" packs convolutions for oneDNN where there is VNNI, and for FBGEMM elsewhere. The
    # saved strides differ, and a golden must not depend on the processor.
    kernels = "fbgemm" if name == "x86" else name
    previous, torch.backends.quantized.engine = torch.backends.quantized.engine, kernels
    try:
        yield
    finally:
        torch.backends.quantized.engine = previous


def _prepare(trial: Trial, qconfig: quantization.QConfig) -> fx.GraphModule:
    mapping = quantization.QConfigMapping().set_global(qconfig)
    fixed = quantization.get_default_qconfig_mapping().object_type_qconfigs[nn.Hardsigmoid]
    mapping.set_object_type(nn.Hardsigmoid, fixed)
    return quantize_fx.prepare_fx(copy.deepcopy(trial.model.eager), mapping, trial.model.inputs)


def _reals(tensor: Tensor) -> Tensor:
    return tensor.dequantize() if tensor.is_quantized else tensor.detach().clone()


@step("convert_fx")
def convert_fx(trial: Trial, action: Message) -> None:
    qconfig = quantization.get_default_qconfig(action.engine)
    if action.reduce_range:
        narrow = quantization.MinMaxObserver.with_args(quant_min=0, quant_max=127)
        qconfig = quantization.QConfig(activation=narrow, weight=qconfig.weight)
    inputs = trial.model.inputs
    with _engine(action.engine), torch.no_grad():
        prepared = _prepare(
            trial, quantization.default_dynamic_qconfig if action.dynamic else qconfig
        )
        prepared(*inputs)
        int8 = quantize_fx.convert_fx(prepared)
        traced = action.format == "traced"
        module = torch.jit.trace(int8, inputs) if traced else torch.jit.script(int8)
        trial.record("int8", torchscript_bytes(module))
    fused = quantize_fx.fuse_fx(copy.deepcopy(trial.model.eager))
    trial.state["converted"] = Converted(action.engine, fused, int8)


def _graph_text(module: fx.GraphModule) -> str:
    """Spells a graph of one input and of calls of modules."""
    lines = []
    for node in module.graph.nodes:
        operands = ", ".join(f"%{operand.name}" for operand in node.all_input_nodes)
        if node.op == "placeholder":
            lines.append(f"graph(%{node.name}) {{")
        elif node.op == "output":
            lines.append(f"  return {operands}\n}}")
        else:
            classes = ", ".join(
                json.dumps(f"{kind.__module__.removesuffix('.observer')}.{kind.__name__}")
                for kind in type(module.get_submodule(node.target)).__mro__
            )
            lines.append(f'  %{node.name} = call_module "{node.target}" : {classes}({operands})')
    return "\n".join(lines)


@step("remove_observers")
def remove_observers(trial: Trial, action: Message) -> None:
    with _engine(action.engine):
        prepared = _prepare(trial, quantization.get_default_qconfig(action.engine))
    observers = [m for m in prepared.children() if isinstance(m, quantization.ObserverBase)]
    trial.record("prepared", _graph_text(prepared))
    trial.record("observers", len(observers))
    trial.record("fused", _graph_text(quantize_fx.fuse_fx(copy.deepcopy(trial.model.eager))))


@step("compare_weights")
def compare_weights(trial: Trial, action: Message) -> None:
    models = trial.state["converted"]
    with _engine(models.engine):
        found = suite.compare_weights(models.fused.state_dict(), models.int8.state_dict())
        pairs = [(pair["float"], _reals(pair["quantized"])) for pair in found.values()]
        # For an LSTM PyTorch returns one matrix of two, and ignores the reverse direction.
        for name, layer in models.fused.named_modules():
            if isinstance(layer, nn.LSTM):
                stored = models.int8.get_submodule(name).get_weight()
                found = [key for key in models.int8.state_dict() if key.endswith(".param")]
                pairs = [(getattr(layer, key), _reals(stored[key])) for key in stored]
    with trial.checking_pytorch():
        assert list(found) == list(action.key), list(found)
    for pair in pairs:
        trial.record("weights", pair)
    trial.record("count", len(pairs))


class _WholeBatchLogger(suite.ShadowLogger):
    """PyTorch's own keeps only the first row of a batch."""

    def forward(self, x: Tensor, y: Tensor) -> None:
        super().forward(x.unsqueeze(0), y.unsqueeze(0))


@step("compare_shadows")
def compare_shadows(trial: Trial, action: Message) -> None:
    models = trial.state["converted"]
    types = {pkgutil.resolve_name(name) for name in action.type}
    with _engine(models.engine), torch.no_grad():
        shadowed = copy.deepcopy(models.int8)
        found = suite.compare_model_stub(
            models.fused, shadowed, types, *trial.model.inputs, logger_cls=_WholeBatchLogger
        )
    with trial.checking_pytorch():
        assert list(found) == list(action.key), list(found)
    for logged in found.values():
        (shadow,), (output,) = logged["float"], logged["quantized"]
        trial.record("outputs", (shadow[0], _reals(output)[0]))


class _Copies(fx.Interpreter):
    """Runs a graph, and copies each tensor before a later node can overwrite it."""

    def __init__(self, module: fx.GraphModule, inputs: tuple[Any, ...]) -> None:
        super().__init__(module)
        self.nodes = {node.name: node for node in module.graph.nodes}
        self.results: dict[str, Tensor] = {}
        self.run(*copy.deepcopy(inputs))

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        tensor = result[0] if isinstance(result, tuple) else result
        if isinstance(tensor, Tensor) and tensor.dim() > 0:
            self.results[node.name] = _reals(tensor)
        return result

    def inputs_of(self, name: str) -> list[Tensor]:
        operands = [node.name for node in self.nodes[name].all_input_nodes]
        return [self.results[operand].clone() for operand in operands if operand in self.results]

    def call(self, name: str, inputs: list[Tensor]) -> Tensor:
        node = self.nodes[name]
        result = getattr(self, node.op)(node.target, tuple(inputs), {})
        return result[0] if isinstance(result, tuple) else result


def _sqnr(expected: Tensor, actual: Tensor) -> float:
    return float(20 * (expected.double().norm() / (expected - actual).double().norm()).log10())


def _weight_sqnr(models: Converted, node: fx.Node) -> float | None:
    if node.op != "call_module":
        return None
    layer, int8 = (m.get_submodule(str(node.target)) for m in (models.fused, models.int8))
    if isinstance(layer, nn.LSTM):
        return min(_sqnr(getattr(layer, k), _reals(w)) for k, w in int8.get_weight().items())
    weight = next(layer.parameters(), None)
    return None if weight is None else _sqnr(weight, _reals(int8.weight()))


@step("layer_error")
def layer_error(trial: Trial, action: Message) -> None:
    models = trial.state["converted"]
    with _engine(models.engine), torch.no_grad():
        floats, int8 = (_Copies(m, trial.model.inputs) for m in (models.fused, models.int8))
        for layer in action.layer:
            nodes = list(layer.float_node) or [layer.name]
            int8_node = layer.int8_node or nodes[0]
            shadow = int8.inputs_of(int8_node)
            for node in nodes:
                shadow = [floats.call(node, shadow)]
            trial.record("weight", _weight_sqnr(models, floats.nodes[nodes[0]]))
            trial.record("local", _sqnr(shadow[0], int8.results[int8_node]))
            trial.record("cumulative", _sqnr(floats.results[nodes[-1]], int8.results[int8_node]))
