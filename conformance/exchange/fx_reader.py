"""Reads the graph text that conformance/matcher/fx_text.py writes, as an FX graph."""

import ast
import functools
import operator
import pkgutil
import re
from typing import Any

import torch
from torch import fx, nn

_STATEMENT = re.compile(
    r"(?P<results>%[^=]+) = (?:(?P<kind>get_attr|call_method|call_module) )?"
    r'"?(?P<target>[\w.]+)"?(?: : "(?P<module>\w+)"[^(]*)?(?:\((?P<arguments>.*)\))?'
)


def read_graph(text: str) -> fx.GraphModule:
    heading, *statements, ending, _ = (line.strip() for line in text.strip().splitlines())
    graph = fx.Graph()
    members: dict[str, Any] = {}
    values = {name: graph.placeholder(name) for name in re.findall(r"%(\w+)", heading)}
    for statement in statements:
        parts = _STATEMENT.fullmatch(statement)
        if parts is None:
            raise ValueError(f"cannot read {statement!r}")
        kind, target = parts["kind"] or "call_function", parts["target"]
        if kind == "get_attr":
            members[target] = torch.zeros(1)
        elif kind == "call_module":
            members[target] = type(parts["module"], (nn.Module,), {})()
        elif kind == "call_function":
            target = _function(target)
        names = re.findall(r"%(\w+)", parts["results"])
        arguments, keywords = _arguments(parts["arguments"] or "", values)
        node = graph.create_node(kind, target, arguments, keywords, name=names[0])
        node.name = names[0]  # FX renames one that hides a Python builtin.
        values[names[0]] = node
        if len(names) > 1:
            # All of a call's results in a row stand for its tuple.
            values[f"{names[0]}_all"] = node
            ending = ending.replace(parts["results"], f"%{names[0]}_all")
            for index, name in enumerate(names):
                values[name] = graph.call_function(operator.getitem, (node, index))
    results, _ = _arguments(ending.removeprefix("return"), values)
    graph.output(results if len(results) > 1 else results[0])
    graph.eliminate_dead_code(lambda node: node.target is not operator.getitem)
    return fx.GraphModule(members, graph)


def _function(name: str) -> Any:
    if name.startswith("aten."):
        return functools.reduce(getattr, name.split("."), torch.ops)
    return pkgutil.resolve_name(name)


def _arguments(text: str, values: dict[str, fx.Node]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def value(syntax: ast.expr) -> Any:
        if isinstance(syntax, ast.Name):
            return values[syntax.id[1:]] if syntax.id.startswith("_") else float(syntax.id)
        if isinstance(syntax, ast.List):
            return [value(element) for element in syntax.elts]
        return ast.literal_eval(syntax)

    call = ast.parse(f"f({text.replace('%', '_')})", mode="eval").body
    assert isinstance(call, ast.Call)
    keywords = {str(keyword.arg): value(keyword.value) for keyword in call.keywords}
    return tuple(map(value, call.args)), keywords
