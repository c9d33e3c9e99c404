"""Counts the regions of FX's CapabilityBasedPartitioner and of graft, on the same graphs.

    tools/python matcher/partition/against_fx.py bazel-bin/tools/graft/graft [MODEL.pt2...]

The graphs are seeded random ones, and any archives that are named. Fails if graft makes more.
"""

import argparse
import json
import pathlib
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping

import torch
from torch import fx
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import OperatorSupportBase

aten = torch.ops.aten
UNARY = [aten.neg.default, aten.relu.default, aten.sin.default, aten.tanh.default]
BINARY = [aten.add.Tensor, aten.sub.Tensor, aten.maximum.default]


class Support(OperatorSupportBase):
    def __init__(self, targets: list[str]) -> None:
        self.targets = targets

    def is_node_supported(self, submodules: Mapping[str, torch.nn.Module], node: fx.Node) -> bool:
        return node.op == "call_function" and str(node.target) in self.targets


def random_program(calls: int, rng: random.Random) -> torch.export.ExportedProgram:
    graph = fx.Graph()
    values = [graph.placeholder("x")]
    reach = rng.choice([3, 10, 100])
    for _ in range(calls):
        target = rng.choice(UNARY + BINARY)
        operands = rng.choices(values[-reach:], k=1 if target in UNARY else 2)
        values.append(graph.call_function(target, tuple(operands)))
    graph.output(tuple(value for value in values if not value.users))
    return torch.export.export(fx.GraphModule({}, graph), (torch.ones(2),))


def compare(graft: str, path: pathlib.Path, folder: str, rng: random.Random) -> bool:
    """Supports two thirds of the archive's operators. True unless graft makes more regions."""
    module = torch.export.load(path).graph_module
    calls = [node for node in module.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]
    targets = sorted({str(node.target) for node in calls})
    supported = rng.sample(targets, 2 * len(targets) // 3)

    start = time.process_time()
    partitioner = CapabilityBasedPartitioner(
        module, Support(supported), allows_single_node_partition=True
    )
    theirs = len(partitioner.propose_partitions())
    seconds = time.process_time() - start
    command = [graft, "partition", str(path), "--supported", ",".join(supported), "-o", folder]
    report = subprocess.run([*command, "--json"], check=True, capture_output=True).stdout
    ours = len(json.loads(report)["regions"])
    print(f"{path.stem}: {len(calls)} calls, FX {theirs} in {seconds:.2f} s, graft {ours}")
    return ours <= theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graft", help="the built command")
    parser.add_argument("models", nargs="*", type=pathlib.Path)
    parser.add_argument("--graphs", type=int, default=20)
    parser.add_argument("--calls", type=int, default=300, help="in each random graph, at most")
    arguments = parser.parse_args()
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = list(arguments.models)
        for index in range(arguments.graphs):
            paths.append(pathlib.Path(folder, f"random_{index}.pt2"))
            torch.export.save(random_program(rng.randint(20, arguments.calls), rng), paths[-1])
        passed = [compare(arguments.graft, path, f"{folder}/regions", rng) for path in paths]
    if not all(passed):
        sys.exit("graft made more regions than FX")


if __name__ == "__main__":
    main()
