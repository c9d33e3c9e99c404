"""What FX does for the steps of steps.proto."""

from typing import Any

from torch import fx
from torch.export import ExportedProgram
from torch.fx.passes.utils.fuser_utils import validate_partition
from torch.fx.passes.utils.matcher_utils import InternalMatch, SubgraphMatcher
from torch.fx.passes.utils.matcher_with_name_node_map_utils import (
    SubgraphMatcherWithNameNodeMap,
    _split_to_graph_and_name_node_map,
)

from conformance.matcher.fx_text import graph_text, match_text
from tools import fixtures
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, step


@step("match")
def match(trial: Trial, action: Message) -> None:
    pair = trial.build(action.pair)
    options = pair.options | ({"ignore_literals": True} if action.ignore_literals else {})
    trial.record("options", [f"{name}={value}" for name, value in options.items()])
    trial.record("target", _saved(pair.target))
    trial.record("pattern", _saved(pair.pattern))
    pattern = _module(pair.pattern)
    matcher = (
        SubgraphMatcherWithNameNodeMap(pattern, **options)
        if action.named
        else SubgraphMatcher(pattern.graph, **options)
    )
    target = _module(pair.target)
    found = matcher.match(target.graph)
    # FX looks for cycles, but acts on what it finds only while removing overlaps.
    sound = [candidate for candidate in found if _forms_no_cycle(candidate)]
    is_right = not action.HasField("count") or len(sound) == action.count
    trial.record("matches", [match_text(candidate) for candidate in sound] if is_right else None)
    with trial.checking_pytorch():
        assert len(sound) == len(found), "a match forms a cycle"
        assert is_right, f"FX finds {len(found)}"
        assert all(set(candidate.name_node_map) == set(action.named) for candidate in found)


@step("split")
def split(trial: Trial, action: Message) -> None:
    program = trial.build(action.pair).pattern
    inputs = program.example_inputs[0]
    trial.record("pattern", _saved(program))
    trial.record("inputs", inputs)
    trial.record("outputs", _module(program)(*inputs)[:-1])
    with trial.checking_pytorch():
        before = _module(program)(*inputs)[:-1]
        after = _split_to_graph_and_name_node_map(_module(program))[0](*inputs)
        assert all(a.equal(b) for a, b in zip(before, after, strict=True))


def _forms_no_cycle(found: InternalMatch) -> bool:
    inner = [g for p, g in found.nodes_map.items() if p.op not in ("placeholder", "output")]
    return validate_partition(inner)


def _module(graph: fx.GraphModule | ExportedProgram) -> Any:
    return graph.module(check_guards=False) if isinstance(graph, ExportedProgram) else graph


def _saved(graph: fx.GraphModule | ExportedProgram) -> bytes | str:
    is_exported = isinstance(graph, ExportedProgram)
    return fixtures.exported_bytes(graph) if is_exported else graph_text(graph)  # type: ignore[arg-type]
