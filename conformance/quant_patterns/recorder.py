"""What PyTorch answers to the steps of steps.proto."""

import importlib

from torch.ao.ns.fx import mappings, pattern_utils
from torch.ao.quantization import FakeQuantizeBase, ObserverBase
from torch.ao.quantization.fx.quantize_handler import _get_pattern_to_quantize_handlers

from conformance.quant_patterns import spelling
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, step


def _configured_fusions(backend: str) -> list[str]:
    home = importlib.import_module(f"torch.ao.quantization.backend_config.{backend}")
    fusions = []
    for pattern in _get_pattern_to_quantize_handlers(
        getattr(home, f"get_{backend}_backend_config")()
    ):
        chain = f"{spelling.chain_name(pattern)} @0"
        if isinstance(pattern, tuple):
            fusions.append(chain)
        for end in (ObserverBase, FakeQuantizeBase):
            fusions.append(f"{spelling.operator_name(end)} <- {chain}")
    return fusions


@step("fusion_table")
def fusion_table(trial: Trial, action: Message) -> None:
    fusions = [spelling.fusion_name(*fusion) for fusion in pattern_utils.get_reversed_fusions()]
    if action.backend != "native":
        # PyTorch lists the native back end's alone, and then those that no back end has.
        additions = fusions[len(_configured_fusions("native")) :]
        fusions = _configured_fusions(action.backend) + additions
    if action.HasField("total"):
        with trial.checking_pytorch():
            assert (len(fusions), len(set(fusions))) == (action.total, action.distinct)
    trial.record("fusions", sorted(fusions))


@step("related_sets")
def related_sets(trial: Trial, action: Message) -> None:
    sets = mappings.get_base_name_to_sets_of_related_ops()
    with trial.checking_pytorch():
        assert len(sets) == action.total
    # One of PyTorch's sets holds None, which is no operator.
    names = [sorted(map(spelling.operator_name, ops - {None})) for ops in sets.values()]
    trial.record("sets", sorted(" ".join(ops) for ops in names))
    pairs = [pair for pair in pattern_utils.get_type_a_related_to_b(sets) if None not in pair]
    trial.record("pairs", sorted(" ".join(map(spelling.operator_name, pair)) for pair in pairs))


@step("fusion_verdicts")
def fusion_verdicts(trial: Trial, action: Message) -> None:
    module = trial.build(action.graph)
    nodes = list(module.graph.nodes)
    fusions = pattern_utils.get_reversed_fusions()
    verdicts = [
        f"seen {seen}, node {index}: {spelling.fusion_name(fusion, base_index)}"
        for seen in range(-1, len(nodes))
        for index, node in enumerate(nodes)
        for fusion, base_index in fusions
        if pattern_utils.end_node_matches_reversed_fusion(
            node, fusion, module, {nodes[seen]} if seen >= 0 else set()
        )
    ]
    with trial.checking_pytorch():
        assert verdicts
    trial.record("graph", spelling.graph_text(module))
    trial.record("verdicts", sorted(verdicts))
