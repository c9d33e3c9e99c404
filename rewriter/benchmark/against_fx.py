"""Times FX's SubgraphMatcher and graft in turn, on the 10,000-node chain of scale.cc.

tools/bazel build //rewriter/benchmark:scale
tools/python rewriter/benchmark/against_fx.py bazel-bin/rewriter/benchmark/scale
"""

import argparse
import json
import statistics
import subprocess
import time

import torch
from torch import fx
from torch.fx.passes.utils.matcher_utils import SubgraphMatcher

NODES = 10_000


def chain(nodes: int) -> fx.Graph:
    graph = fx.Graph()
    value = graph.placeholder("x")
    for _ in range(nodes // 3):
        value = graph.call_function(torch.ops.aten.neg.default, (value,))
        value = graph.call_function(torch.ops.aten.add.Tensor, (value, 1))
        value = graph.call_function(torch.ops.aten.relu.default, (value,))
    graph.output(value)
    return graph


def fx_milliseconds(graph: fx.Graph) -> float:
    matcher = SubgraphMatcher(chain(3))
    start = time.process_time()
    matches = matcher.match(graph)
    elapsed = time.process_time() - start
    assert len(matches) == NODES // 3
    return 1000 * elapsed


def graft_milliseconds(program: str) -> float:
    command = [program, f"--benchmark_filter=Matching/{NODES}$", "--benchmark_format=json"]
    report = subprocess.run(command, check=True, capture_output=True).stdout
    return float(json.loads(report)["benchmarks"][0]["cpu_time"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built scale benchmark")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    graph = chain(NODES)
    ratios = []
    for _ in range(arguments.rounds):
        theirs, ours = fx_milliseconds(graph), graft_milliseconds(arguments.program)
        ratios.append(theirs / ours)
        print(f"FX {theirs:.0f} ms, graft {ours:.2f} ms")
    print(f"graft is {statistics.median(ratios):.0f} times as fast")


if __name__ == "__main__":
    main()
