"""Puts models through `graft optimize`, `graft run` and a reload in PyTorch.

    tools/python --peers tools/models/check.py resnet18 resnet50 distilbert
    tools/python --peers tools/models/check.py --all --publish

Every output must be within 1e-4 of eager PyTorch's largest value, and no BatchNorm may be
left after a convolution. The exit status is 1 if a model fails.
"""

import argparse
import dataclasses
import pathlib
import sys
import tempfile

import safetensors.torch
import torch
import transformers.modeling_outputs  # noqa: F401  (torch.export.load must know these types)

from tools.models import accuracy, catalog, command, export, files, pages

_HEADER = ("Model", "Weights", "Nodes", "BatchNorms", "Error, tuned", "Error, reloaded", "Result")


@dataclasses.dataclass(frozen=True)
class _Call:
    inputs: catalog.Tensors
    expected: catalog.Tensors

    def error(self, actual: catalog.Tensors) -> float:
        if actual.keys() != self.expected.keys():
            return float("inf")
        return max(
            accuracy.relative_error(actual[key].numpy(), expected.numpy())
            for key, expected in self.expected.items()
        )


def _calls(chosen: files.Export) -> list[_Call]:
    """Returns the export's own call and, for a dynamic model, one of another shape."""
    specimen = catalog.SPECIMENS[chosen.model]
    names = specimen.inputs(range(1), True)
    stored = safetensors.torch.load_file(chosen.inputs)
    calls = [
        _Call({name: stored[name] for name in names}, safetensors.torch.load_file(chosen.outputs))
    ]
    if specimen.dynamic:
        batch = specimen.inputs(range(3), False)
        inputs = {name: tensor[:, :21].contiguous() for name, tensor in batch.items()}
        calls.append(_Call(inputs, export.flatten(specimen.build()(**inputs))))
    return calls


def _is_batch_norm(target: object) -> bool:
    return "batch_norm" in str(target)


def _unfolded(program: torch.export.ExportedProgram) -> bool:
    """Returns whether a BatchNorm is the one user of a convolution."""
    return any(
        "conv" in str(node.target)
        and [_is_batch_norm(user.target) for user in node.users] == [True]
        for node in program.graph.nodes
        if node.op == "call_function"
    )


@torch.no_grad()
def _check(chosen: files.Export, binaries: pathlib.Path, scratch: pathlib.Path) -> list[str]:
    """Returns the cells from "Nodes" on."""
    optimized = scratch / "optimized.pt2"
    inputs, outputs = scratch / "inputs.safetensors", scratch / "outputs.safetensors"
    command.graft(binaries, "optimize", chosen.archive, "-o", optimized)
    counts = [
        command.graft(binaries, "inspect", path)["ops"] for path in (chosen.archive, optimized)
    ]
    program = torch.export.load(optimized)
    tuned, reloaded = 0.0, 0.0
    for call in _calls(chosen):
        safetensors.torch.save_file(call.inputs, inputs)
        command.graft(binaries, "run", optimized, "--inputs", inputs, "--output", outputs)
        tuned = max(tuned, call.error(safetensors.torch.load_file(outputs)))
        reloaded = max(reloaded, call.error(export.flatten(program.module()(**call.inputs))))

    result = "ok"
    if max(tuned, reloaded) > accuracy.TOLERANCE:
        result = "FAILED: beyond the tolerance"
    elif _unfolded(program):
        result = "FAILED: a BatchNorm is left after a convolution"
    norms = [sum(count for op, count in ops.items() if _is_batch_norm(op)) for ops in counts]
    return [
        " → ".join(str(sum(ops.values())) for ops in counts),
        " → ".join(map(str, norms)) if norms[0] else "–",
        f"{tuned:.0e}",
        f"{reloaded:.0e}",
        result,
    ]


def main() -> int:
    """Checks the chosen models, and prints the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    export.add_arguments(parser)
    parser.add_argument("--binaries", type=pathlib.Path, help="a copy of bazel-bin to use")
    parser.add_argument("--publish", action="store_true", help="write docs/models.md's table")
    options = parser.parse_args()
    models = export.chosen(parser, options)
    binaries = options.binaries or command.build("//tools/graft")

    rows = []
    for chosen in models:
        export.ensure(chosen)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                cells = _check(chosen, binaries, pathlib.Path(scratch))
        except Exception as error:  # PyTorch's loader raises many kinds; each is a finding.
            cells = [*["–"] * 4, f"FAILED: {type(error).__name__}: {error}".splitlines()[0]]
        rows.append([chosen.name, catalog.SPECIMENS[chosen.model].weights, *cells])
        print(*rows[-1], sep="  ", file=sys.stderr, flush=True)

    table = pages.table(_HEADER, rows)
    print(table)
    if options.publish:
        pages.replace_generated(files.ROOT / "docs/models.md", table)
    return int(any(row[-1] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
