"""Seeded random graphs, each with a pattern that is cut out of it and then disturbed.

The operators are few, so that a pattern recurs, overlaps itself, leaks and forms cycles. The
pairs keep clear of the faults that have cases of their own in pitfalls.textproto.
"""

import random
from typing import Any

import torch
from torch import fx, nn

from conformance.matcher.pairs import Pair

aten = torch.ops.aten


class _Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.options = {
            "ignore_literals": self.chance(0.15),
            "match_output": self.chance(0.1),
            "match_placeholder": self.chance(0.1),
            "remove_overlapping_matches": self.chance(0.65),
        }
        self.kinds = self.random.sample(range(8), self.random.randint(2, 4))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def number(self) -> float:
        return self.random.choice([2, 2, 3, 0.5])

    def add_call(self, graph: fx.Graph, values: list[fx.Node]) -> fx.Node:
        def value() -> fx.Node:
            return self.random.choice(values[-2:] if self.chance(0.6) else values)

        # Told to ignore literals, FX takes a number for a value.
        mixes = not self.options["ignore_literals"] and self.chance(0.3)
        alpha = {"alpha": self.random.choice([1, 2])} if self.chance(0.3) else {}
        slope = (self.number(),) if self.chance(0.5) else ()
        calls: list[tuple[Any, ...]] = [
            (aten.relu.default, (value(),)),
            (aten.neg.default, (value(),)),
            (aten.add.Tensor, (value(), value()), alpha),
            (aten.mul.Tensor, (value(), self.number() if mixes else value())),
            (aten.leaky_relu.default, (value(), *slope)),
            (aten.cat.default, ([value() for _ in range(self.random.randint(2, 3))], 0)),
            (aten.view.default, (value(), [self.random.randint(2, 3) for _ in range(2)])),
            ("sigmoid", (value(),)),
        ]
        target, *arguments = calls[self.random.choice(self.kinds)]
        add = graph.call_method if isinstance(target, str) else graph.call_function
        return add(target, *arguments)

    def target(self) -> fx.GraphModule:
        graph, root = fx.Graph(), nn.Module()
        values = [graph.placeholder(f"x{i}") for i in range(self.random.randint(1, 3))]
        exact = self.options["match_output"] or self.options["match_placeholder"]
        for index in range(self.random.randint(*((2, 5) if exact else (8, 24)))):
            if self.chance(0.1):
                root.register_buffer(f"w{index}", torch.ones(1))
                values.append(graph.get_attr(f"w{index}"))
            values.append(self.add_call(graph, values))
        graph.output(tuple(node for node in values if _is_call(node) and not node.users))
        return fx.GraphModule(root, graph)

    def cut(self, target: fx.GraphModule) -> list[fx.Node]:
        """A few calls, mostly neighbours, and some of the attributes that they read."""
        calls = [node for node in target.graph.nodes if _is_call(node)]
        if self.options["match_output"] and self.chance(0.7):
            return calls
        chosen = [self.random.choice(calls)]
        for _ in range(self.random.randint(0, 3)):
            node = self.random.choice(chosen)
            siblings = [user for operand in node.all_input_nodes for user in operand.users]
            near = node.all_input_nodes + (siblings if self.chance(0.3) else [])
            near = calls if self.chance(0.05) else near
            chosen.append(self.random.choice([n for n in near if n.op != "placeholder"] or [node]))
        return [node for node in target.graph.nodes if node in chosen]

    def pattern(self, target: fx.GraphModule) -> fx.GraphModule:
        chosen = self.cut(target)
        graph = fx.Graph()
        copies: dict[fx.Node, fx.Node] = {}

        def new_input() -> fx.Node:
            with graph.inserting_before(None):
                return graph.placeholder(f"p{len(graph.nodes)}")

        def copy(argument: Any) -> Any:
            if isinstance(argument, list):
                return [copy(item) for item in argument]
            if not isinstance(argument, fx.Node):
                if self.chance(0.25):
                    return new_input()
                return argument + 1 if self.chance(0.1) else argument
            if argument not in copies:
                copies[argument] = new_input()
            return new_input() if self.chance(0.03) else copies[argument]

        for node in chosen:
            args = tuple(copy(argument) for argument in node.args)
            kwargs = {name: copy(argument) for name, argument in node.kwargs.items()}
            copies[node] = graph.create_node(node.op, node.target, args, kwargs)
        for unread in [n for n in graph.nodes if n.op == "placeholder" and not n.users]:
            graph.erase_node(unread)
        outputs = [
            copies[node]
            for node in chosen
            if not copies[node].users
            or (any(user not in chosen for user in node.users) and self.chance(0.7))
        ]
        if not self.options["match_output"]:
            self.random.shuffle(outputs)
        graph.output(tuple(outputs))
        return fx.GraphModule(target, graph)


def _is_call(node: fx.Node) -> bool:
    return node.op.startswith("call_")


def pair(seed: int) -> Pair:
    generator = _Generator(seed)
    target = generator.target()
    return Pair(target, generator.pattern(target), generator.options)
