"""Exports one small model with the PyTorch that runs this script.

    python model/pt2/testdata/make_releases.py

Run it under each release of PyTorch. It writes releases/VERSION.pt2, the same after
run_decompositions() as releases/VERSION.decomposed.pt2, and eager PyTorch's output on the
sample input as releases/VERSION.npy. Under 2.14 it also writes releases/rezipped.zip.
"""

import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Has what the formats differ in: weights, constants, an infinity, a branch, a symbol."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 3)
        self.bn = nn.BatchNorm2d(3)
        self.bn.running_mean = torch.randn(3)
        self.scale = torch.rand(12)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn(self.conv(x)).relu().reshape(x.shape[0], -1) * self.scale
        y = torch.cond(y.sum() > 0, lambda z: z + 1, lambda z: z - 1, (y,))
        result: Tensor = y.masked_fill(y > 1.5, -torch.inf).softmax(1)
        return result


def save_without_paths(program: torch.export.ExportedProgram, path: Path) -> None:
    """Saves `program` without the stack traces, which name this machine's files."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)
                node.meta.pop("from_node", None)
    torch.export.save(program, path, extra_files={"note.txt": "kept"})


def zip_again(source: Path, destination: Path) -> None:
    """As a file manager would: compressed, inside another folder, with litter."""
    with (
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        new.writestr("mon modèle/", "")
        for name in reversed(old.namelist()):
            new.writestr(f"mon modèle/{name}", old.read(name))
        new.writestr("__MACOSX/._archive_format", "litter")


def main() -> None:
    folder = Path(__file__).parent / "releases"
    folder.mkdir(exist_ok=True)
    version = ".".join(torch.__version__.split(".")[:2])
    torch.manual_seed(0)
    network, x = Network().eval(), torch.randn(2, 2, 4, 4)
    program = torch.export.export(network, (x,), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    decomposed = program.run_decompositions()
    save_without_paths(program, folder / f"{version}.pt2")
    save_without_paths(decomposed, folder / f"{version}.decomposed.pt2")
    with torch.no_grad():
        np.save(folder / f"{version}.npy", network(x).numpy())
    if version == "2.14":
        zip_again(folder / "2.14.pt2", folder / "rezipped.zip")


if __name__ == "__main__":
    main()
