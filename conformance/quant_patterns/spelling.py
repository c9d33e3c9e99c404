"""Spells PyTorch's operators, patterns and FX graphs as graft does."""

import json
import operator
from typing import Any

import torch
from torch import fx
from torch.ao import quantization
from torch.ao.quantization.utils import MatchAllNode

_DTYPES = {torch.float16: "f16", torch.float32: "f32"}
_FUNCTION_HOMES = (torch, torch.nn.functional, operator)


def operator_name(op: Any) -> str:
    if isinstance(op, str):
        return f".{op}"
    if isinstance(op, tuple):
        return f".{op[0]}({_DTYPES[op[1]]})"
    if op in (quantization.ObserverBase, quantization.FakeQuantizeBase):
        return f"torch.ao.quantization.{op.__name__}()"
    if isinstance(op, type):
        return f"{op.__module__.partition('.modules')[0]}.{op.__name__}()"
    name = op.__name__
    for home in _FUNCTION_HOMES:
        if getattr(home, name, None) is op:
            return f"{home.__name__}.{name}"
    return str(op)  # "quantized.add".


def fusion_name(fusion: tuple[Any, ...], base_index: int) -> str:
    return " <- ".join(map(operator_name, fusion)) + f" @{base_index}"


def chain_name(pattern: Any) -> str:
    """Spells a back end's pattern, which nests as (last, operand, ...)."""
    if not isinstance(pattern, tuple):
        return operator_name(pattern)
    last, *operands = pattern
    ((index, rest),) = [item for item in enumerate(operands) if item[1] is not MatchAllNode]
    return f"{operator_name(last)}{f'[{index}]' if index else ''} <- {chain_name(rest)}"


def _argument(argument: Any) -> str:
    if isinstance(argument, fx.Node):
        return f"%{argument.name}"
    if isinstance(argument, list | tuple):
        return f"[{', '.join(map(_argument, argument))}]"
    return _DTYPES.get(argument, repr(argument))


def _callee(module: fx.GraphModule, node: fx.Node) -> str:
    if node.op == "call_function":
        return operator_name(node.target)
    callee = f'{node.op} "{node.target}"'
    if node.op == "call_module":
        classes = type(module.get_submodule(str(node.target))).__mro__
        callee += " : " + ", ".join(json.dumps(f"{c.__module__}.{c.__name__}") for c in classes)
    return callee


def graph_text(module: fx.GraphModule) -> str:
    """`module` as graph text, with one node for each of its own and in the same order."""
    inputs = [_argument(node) for node in module.graph.find_nodes(op="placeholder")]
    lines = [f"graph({', '.join(inputs)}) {{"]
    for node in module.graph.nodes:
        arguments = [_argument(argument) for argument in node.args]
        arguments += [f"{key}={_argument(value)}" for key, value in node.kwargs.items()]
        if node.op == "output":
            lines.append(f"  return {arguments[0]}")
        elif node.op == "get_attr":
            lines.append(f"  %{node.name} = {_callee(module, node)}")
        elif node.op != "placeholder":
            lines.append(f"  %{node.name} = {_callee(module, node)}({', '.join(arguments)})")
    return "\n".join([*lines, "}"])
