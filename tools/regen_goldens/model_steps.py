"""What PyTorch does for the steps of corpus.proto."""

import copy
import fnmatch
import io
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from tools import fixtures
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Loaded, RecordingError, Trial, step
from tools.regen_goldens.values import differences, tolerance_of


@step("load")
def load(trial: Trial, action: Message) -> None:
    arguments = getattr(action, "with")
    eager, inputs, *_ = trial.build(action.model, arguments)
    module, examples, *options = trial.build(action.model, arguments)
    subject: Any
    match action.format or trial.parameters.get("format"):
        case "exported" | "decomposed" as form:
            subject = torch.export.export(module, examples, **(options[0] if options else {}))
            if form == "decomposed":
                subject = subject.run_decompositions()
        case "scripted":
            subject = torch.jit.script(module)
        case "traced":
            subject = _trace(module, examples)
        case other:
            raise RecordingError(f"there is no format {other!r}")
    trial.models[trial.step.on] = Loaded(eager, inputs, subject)
    trial.record("model", _saved(subject))
    trial.record("inputs", inputs)


@step("call")
def call(trial: Trial, action: Message) -> None:
    model = trial.model
    inputs = trial.build(action.inputs) if action.inputs else model.inputs
    if trial.step.HasField("error"):
        with trial.checking_pytorch():
            _call(model.eager, action.method, inputs)
        return
    for _ in range(action.times):
        outputs, inputs_after = _call(model.eager, action.method, inputs)
        written = any(differences(inputs, inputs_after, 0, "inputs"))
        trial.record("outputs", outputs)
        trial.record("written_inputs", inputs_after if written else None)
        if model.subject is not None:
            with trial.checking_pytorch():
                actual, actual_inputs = _call(model.subject, action.method, inputs)
                wrong = [
                    *differences(outputs, actual, tolerance_of(action), "outputs"),
                    *differences(inputs_after, actual_inputs, tolerance_of(action), "inputs"),
                ]
                assert not wrong, "; ".join(wrong)


@step("count")
def count(trial: Trial, action: Message) -> None:
    if trial.model.subject is None:
        return
    found = sum(
        any(fnmatch.fnmatchcase(name, pattern) for pattern in action.op)
        for name in operators(trial.model.subject, action.method)
    )
    with trial.checking_pytorch():
        holds = (
            found == getattr(action, "is") if action.HasField("is") else found >= action.at_least
        )
        assert holds, f"{found} calls of {', '.join(action.op)}"


@step("save_and_reload")
def save_and_reload(trial: Trial, _action: Message) -> None:
    model = trial.model
    if isinstance(model.subject, torch.jit.ScriptModule):
        with trial.checking_pytorch():
            model.subject = torch.jit.load(io.BytesIO(_saved(model.subject)))


def operators(subject: Any, method: str = "") -> list[str]:
    """Every call in a method of PyTorch's model, named as graft's Node::op() names it."""
    if isinstance(subject, torch.jit.ScriptModule):
        return list(_torchscript_operators(getattr(subject, method or "forward").inlined_graph))
    root = getattr(subject, "graph_module", subject)
    return [
        ".".join(str(node.target).split(".")[:2])
        for module in root.modules()
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
        if node.op == "call_function"
    ]


def _torchscript_operators(block: Any) -> Iterator[str]:
    for node in block.nodes():
        name = node.kind().replace("::", ".")
        # Tracing spells every convolution in one way, and graft restores the scripted one.
        if name == "aten._convolution":
            stride, transposed = node.inputsAt(3), node.inputsAt(6).toIValue()
            rank = len(stride.toIValue() or list(stride.node().inputs()))
            name = f"aten.conv{'_transpose' if transposed else ''}{rank}d"
        yield name
        for nested in node.blocks():
            yield from _torchscript_operators(nested)


def _trace(module: nn.Module, inputs: tuple[Any, ...]) -> torch.jit.ScriptModule:
    """Traces `module`, and undoes what that call did to its buffers."""
    before = [buffer.clone() for buffer in module.buffers()]
    traced = torch.jit.trace(module, inputs, check_trace=False, strict=False)
    with torch.no_grad():
        for buffer, value in zip(module.buffers(), before, strict=True):
            buffer.copy_(value)
    return traced


def _saved(subject: Any) -> bytes:
    if isinstance(subject, torch.export.ExportedProgram):
        return fixtures.exported_bytes(subject)
    return fixtures.torchscript_bytes(subject)


def _call(model: Any, method: str, inputs: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """The results of a call on a copy of `inputs`, and that copy afterwards."""
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    inputs = copy.deepcopy(inputs)
    with torch.no_grad():
        outputs = getattr(model, method)(*inputs) if method else model(*inputs)
    return copy.deepcopy(outputs), inputs
