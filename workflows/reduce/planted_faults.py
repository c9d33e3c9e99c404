"""Plants a fault in one operator of pretrained models, and counts the runs that reduce it.

tools/python --peers tools/models/export.py resnet50 distilbert
tools/python workflows/reduce/planted_faults.py bazel-bin/tools/graft/graft

The test is stock PyTorch. It runs each candidate twice, once with a kernel that is slightly wrong
for one layer, and compares the outputs.
"""

import json
import pathlib
import shlex
import subprocess
import sys
import tempfile
from typing import Any

import torch

from tools.models import files

_FAULTS = [
    ("resnet50", "layer3.2.conv2"),
    ("distilbert", "distilbert.transformer.layer.3.ffn.activation"),
]


class _WrongAt(torch.fx.Interpreter):
    def __init__(self, module: torch.fx.GraphModule, layer: str) -> None:
        super().__init__(module)
        self._layer = layer

    def run_node(self, n: torch.fx.Node) -> Any:
        result = super().run_node(n)
        modules = [path for path, _ in n.meta.get("nn_module_stack", {}).values()]
        is_planted = n.op == "call_function" and modules[-1:] == [self._layer]
        return result * 1.05 + 0.05 if is_planted else result


@torch.no_grad()
def shows_fault(layer: str, archive: str) -> bool:
    """Returns whether the wrong kernel changes what the archive gives for its sample inputs."""
    program = torch.export.load(archive)
    inputs = torch.utils._pytree.tree_leaves(program.example_inputs)
    state = program.state_dict | program.constants
    specs = [spec for spec in program.graph_signature.input_specs if spec.target]
    operands = [state[spec.target] for spec in specs] + inputs
    right, wrong = (_WrongAt(program.graph_module, at).run(*operands) for at in ("none", layer))
    return not all(torch.allclose(a, b, 1e-4, 1e-5) for a, b in zip(right, wrong, strict=True))


def measure(graft: str, model: str, layer: str) -> None:
    """Prints what one reduction took."""
    archive = files.Export.named(files.default_folder(), model).archive
    test = shlex.join([sys.executable, __file__, layer])
    with tempfile.TemporaryDirectory() as folder:
        out = str(pathlib.Path(folder, "small.pt2"))
        command = [graft, "reduce", str(archive), "--while", test, "-o", out, "--json"]
        report = json.loads(subprocess.check_output(command))
        assert shows_fault(layer, out)
        print(model, layer, report, f"{pathlib.Path(out).stat().st_size} bytes")
        print(torch.export.load(out).graph, flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        sys.exit(0 if shows_fault(*sys.argv[1:]) else 1)
    for fault in _FAULTS:
        measure(sys.argv[1], *fault)
