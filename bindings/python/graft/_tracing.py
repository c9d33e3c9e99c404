"""Turns a graph of TorchDynamo's, which calls Python functions, into one of ATen operators."""

from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._dynamo.exc import RestartAnalysis
from torch._guards import TracingContext, detect_fake_mode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from graft._errors import UnsupportedError

_AUTOCAST = 'autocast is on; for bfloat16 products, pass options={"precision": "bf16"} instead'


def _tensors(node: fx.Node) -> list[torch.Tensor]:
    leaves = pytree.tree_leaves(node.meta.get("example_value"))
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _check(graph: fx.GraphModule, inputs: Sequence[Any]) -> None:
    for value in inputs:
        if not isinstance(value, torch.Tensor):
            continue
        if not value.is_cpu:
            raise UnsupportedError(f"it has a tensor on {value.device}, and graft runs on the CPU")
        if type(value) not in (torch.Tensor, torch.nn.Parameter):
            raise UnsupportedError(f"it takes a {type(value).__name__}, which is no plain tensor")
    if torch.is_autocast_enabled("cpu"):
        raise UnsupportedError(_AUTOCAST)
    if torch._C._functorch.peek_interpreter_stack() is not None:
        raise UnsupportedError("it runs inside a torch.func transform")
    if torch.autograd.forward_ad._current_level >= 0:
        raise UnsupportedError("forward-mode differentiation is on")
    for node in graph.graph.nodes:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            raise UnsupportedError(f"it uses the higher-order operator {node.target.name()}")
        if "_functorch" in (getattr(node.target, "__module__", None) or ""):
            raise UnsupportedError("it uses a torch.func transform")
        if node.op != "placeholder" and any(x.grad_fn is not None for x in _tensors(node)):
            raise UnsupportedError(
                "the call needs gradients; make it under torch.no_grad() or torch.inference_mode()"
            )


def _drop_grad_modes(traced: fx.GraphModule) -> None:
    """Erases `with torch.no_grad()`, since nothing in the graph has gradients."""
    switches = traced.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    if switches and switches[-1].args[0] != torch.is_grad_enabled():
        raise UnsupportedError("it turns autograd on or off for its caller")
    for node in switches:
        traced.graph.erase_node(node)


def trace(graph: fx.GraphModule, inputs: Sequence[Any]) -> fx.GraphModule:
    """Traces with Dynamo's own symbolic sizes, so that it guards whatever the trace assumes."""
    _check(graph, inputs)
    context = TracingContext.get()
    fake_mode = detect_fake_mode(inputs)
    assert fake_mode is not None

    def fake(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        symbols = context.tensor_to_context.get(value)
        source = getattr(symbols, "tensor_source", None)
        return fake_mode.from_tensor(value, symbolic_context=symbols, source=source, trace=False)

    fakes = [fake(value) for value in inputs]
    try:
        with (
            torch.set_grad_enabled(torch.is_grad_enabled()),
            # With Inductor's freezing on, the graph holds its parameters.
            mock.patch.object(fake_mode, "allow_non_fake_inputs", True),
            fake_mode,
        ):
            traced = make_fx(
                lambda *args: fx.Interpreter(graph).run(*args),
                tracing_mode="real",
                pre_dispatch=True,
            )(*fakes)
    except RestartAnalysis:
        raise
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        raise UnsupportedError(f"it cannot be traced to ATen operators: {first_line}") from error
    _drop_grad_modes(traced)
    _drop_autocasts(traced)
    _unwrap_floats(graph, traced)
    return traced


def _drop_autocasts(traced: fx.GraphModule) -> None:
    """Erases `with torch.autocast(enabled=False)`, since autocast is off already."""
    modes = torch.amp.autocast_mode
    for node in traced.graph.find_nodes(op="call_function", target=modes._enter_autocast):
        device, _, enabled, *_ = node.args
        if enabled and device == "cpu":
            raise UnsupportedError(_AUTOCAST)
        for end in list(node.users):
            traced.graph.erase_node(end)
        traced.graph.erase_node(node)


def _unwrap_floats(graph: fx.GraphModule, traced: fx.GraphModule) -> None:
    """Makes a number again of each float that Dynamo passes as a tensor.

    The engine plans for each value of a number, but cannot plan across a call of `item()`. It
    takes the tensor for the number.
    """
    originals = graph.graph.find_nodes(op="placeholder")
    for original, node in zip(originals, traced.graph.find_nodes(op="placeholder"), strict=True):
        readers = list(node.users)
        if (
            getattr(original.meta.get("grapharg"), "pass_arg_as_tensor", False)
            and readers
            and all(reader.target is torch.ops.aten.item.default for reader in readers)
        ):
            node.meta["val"] = readers[0].meta["val"]
            for reader in readers:
                reader.replace_all_uses_with(node)
                traced.graph.erase_node(reader)


def weights_of(graph: fx.GraphModule, inputs: Sequence[Any]) -> list[int]:
    """Returns the positions of the parameters and buffers among the inputs."""
    placeholders = graph.graph.find_nodes(op="placeholder")
    return [
        position
        for position, (node, value) in enumerate(zip(placeholders, inputs, strict=True))
        if isinstance(value, torch.nn.Parameter)
        or node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
        if all(isinstance(size, int) for size in node.meta["example_value"].shape)
    ]
