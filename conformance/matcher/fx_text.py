"""FX graphs, and FX's matches, in the words of graft's graph text."""

import json
import operator
from typing import Any

import torch
from torch import fx
from torch.fx.passes.utils.matcher_utils import InternalMatch


def graph_text(module: fx.GraphModule) -> str:
    nodes = [node for node in module.graph.nodes if not _unpacks(node)]
    inputs = ", ".join(f"%{node.name}" for node in nodes if node.op == "placeholder")
    lines = [_statement(module, node) for node in nodes if node.op != "placeholder"]
    return "\n  ".join([f"graph({inputs}) {{", *lines]) + "\n}\n"


def match_text(match: InternalMatch) -> str:
    """What each node of the pattern stands for, as "name=binding", then the named nodes."""
    bindings = sorted(
        f"{_name(node)}={_name(bound) if isinstance(bound, fx.Node) else _argument(bound)}"
        for node, bound in match.nodes_map.items()
        if node.op != "output" and not _unpacks(node)
    )
    named = sorted(f"{key}:{_name(node)}" for key, node in match.name_node_map.items())
    return " ".join(bindings + named)


def _name(node: fx.Node) -> str:
    return str(node.target) if node.op == "get_attr" else _results(node)[0][1:]


def _result_count(node: fx.Node) -> int:
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return len(node.target._schema.returns) if is_operator else 1  # type: ignore[union-attr]


def _unpacks(node: fx.Node) -> bool:
    """graft's nodes have several results where FX's have a tuple and getitem nodes."""
    source: Any = node.args[0] if node.target is operator.getitem else None
    return source is not None and _result_count(source) > 1


def _results(node: fx.Node) -> list[str]:
    if _unpacks(node):
        source, index = node.args
        return [_results(source)[index]]  # type: ignore[arg-type, index]
    return [f"%{node.name}"] + [f"%{node.name}_r{i}" for i in range(1, _result_count(node))]


def _argument(value: Any) -> str:
    if isinstance(value, fx.Node):
        return ", ".join(_results(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(_argument(item) for item in value)}]"
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _callee(module: fx.GraphModule, node: fx.Node) -> str:
    target: Any = node.target
    if node.op == "call_module":
        classes = type(module.get_submodule(target)).__mro__[:-1]
        return f'call_module "{target}" : ' + ", ".join(f'"{c.__name__}"' for c in classes)
    if node.op == "call_method":
        return f'call_method "{target}"'
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return str(target)
    return f"{target.__module__.lstrip('_')}.{target.__name__}"


def _statement(module: fx.GraphModule, node: fx.Node) -> str:
    if node.op == "output":
        results = node.args[0] if isinstance(node.args[0], list | tuple) else node.args
        return "return " + ", ".join(_argument(result) for result in results)
    if node.op == "get_attr":
        return f'%{node.name} = get_attr "{node.target}"'
    arguments = [_argument(value) for value in node.args]
    arguments += [f"{name}={_argument(value)}" for name, value in node.kwargs.items()]
    return f"{_argument(node)} = {_callee(module, node)}({', '.join(arguments)})"
