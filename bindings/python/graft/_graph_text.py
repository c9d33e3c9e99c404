"""Writes an FX graph of ATen operators as graph text, which docs/ir.md describes."""

import json
import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import fx

from graft._errors import UnsupportedError
from graft._library import native

_NUMBER_TYPES: dict[type, str] = {
    torch.SymBool: "bool",
    bool: "bool",
    torch.SymInt: "int",
    int: "int",
    torch.SymFloat: "float",
    float: "float",
}


def _dtype(dtype: torch.dtype) -> str:
    name = native.dtype_name(dtype)
    if name is None:
        raise UnsupportedError(f"it uses {dtype}")
    return name


def _type(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return _NUMBER_TYPES.get(type(value), "any")
    if value.device.type != "cpu":
        raise UnsupportedError(f"it has a tensor on {value.device}, and graft runs on the CPU")
    if value.layout != torch.strided or value.is_nested:
        raise UnsupportedError("it has a sparse or a nested tensor")
    sizes = ",".join(str(size) if isinstance(size, int) else "?" for size in value.shape)
    return f"{_dtype(value.dtype)}[{sizes}]"


def _target(function: Any) -> str:
    if isinstance(function, torch._ops.OpOverload):
        return str(function)
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', function)}"
    return name.removeprefix("_").replace("torch._sym_sqrt", "torch.sym_sqrt")


class _Writer:
    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        self._spellings: dict[fx.Node, str | list[str]] = {}
        self.parameters: list[str] = []
        self.lines: list[str] = []
        self.constants: list[torch.Tensor] = []

    def _argument(self, value: Any) -> str:
        if isinstance(value, fx.Node):
            spelling = self._spellings[value]
            return spelling if isinstance(spelling, str) else f"[{', '.join(spelling)}]"
        if isinstance(value, tuple | list):
            return f"[{', '.join(map(self._argument, value))}]"
        if value is None or isinstance(value, bool | int | float):
            return repr(value)
        if isinstance(value, complex):
            return f"complex({value.real!r}, {value.imag!r})"
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, torch.dtype):
            return _dtype(value)
        if isinstance(value, torch.device | torch.layout | torch.memory_format):
            return f'{type(value).__name__}("{str(value).removeprefix("torch.")}")'
        raise UnsupportedError(f"it passes a {type(value).__name__} to an operator")

    def _define(self, node: fx.Node, value: Any) -> str:
        if not isinstance(value, tuple | list):
            self._spellings[node] = f"%{node.name}"
            return f"%{node.name}: {_type(value)}"
        names = self._spellings[node] = [f'%"{node.name}.{i}"' for i in range(len(value))]
        return ", ".join(f"{name}: {_type(item)}" for name, item in zip(names, value, strict=True))

    def input(self, node: fx.Node) -> None:
        self.parameters.append(self._define(node, node.meta.get("val")))

    def weight(self, node: fx.Node, position: int) -> None:
        self.lines.append(f'{self._define(node, node.meta["val"])} = get_attr "{position}"')

    def constant(self, node: fx.Node, first_position: int) -> None:
        value = operator.attrgetter(str(node.target))(self._module)
        if not isinstance(value, torch.Tensor):
            raise UnsupportedError(f"it holds a {type(value).__name__}")
        position = first_position + len(self.constants)
        self.constants.append(value)
        self.lines.append(f'{self._define(node, value)} = get_attr constant "{position}"')

    def call(self, node: fx.Node) -> None:
        if node.target is operator.getitem:
            source, index = node.args
            parts = self._spellings[source] if isinstance(source, fx.Node) else None
            if isinstance(parts, list) and isinstance(index, int):
                self._spellings[node] = parts[index]
                return
        target = json.dumps(_target(node.target))
        arguments = [self._argument(value) for value in node.args]
        arguments += [f"{name}={self._argument(value)}" for name, value in node.kwargs.items()]
        call = f"call_function {target}({', '.join(arguments)})"
        schema = getattr(node.target, "_schema", None)
        if schema is not None and not schema.returns:
            self._spellings[node] = "None"
            self.lines.append(call)
        else:
            self.lines.append(f"{self._define(node, node.meta.get('val'))} = {call}")

    def output(self, node: fx.Node) -> None:
        results: Any = node.args[0]
        self.lines.append(f"return {', '.join(map(self._argument, results))}")


def graph_text(module: fx.GraphModule, weights: Collection[int]) -> tuple[str, list[torch.Tensor]]:
    """Returns the text of `module`, and the tensors that it holds.

    The inputs at the positions `weights` become attributes. Each attribute is named by its
    position among those inputs, followed by the tensors.
    """
    writer = _Writer(module)
    ranks = {position: rank for rank, position in enumerate(sorted(weights))}
    for position, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if position in ranks:
            writer.weight(node, ranks[position])
        else:
            writer.input(node)
    for node in module.graph.nodes:
        if node.op == "get_attr":
            writer.constant(node, len(ranks))
        elif node.op == "call_function":
            writer.call(node)
        elif node.op == "output":
            writer.output(node)
    body = "\n".join(writer.lines)
    return f"graph({', '.join(writer.parameters)}) {{\n{body}\n}}", writer.constants
