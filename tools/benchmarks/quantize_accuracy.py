"""Compares graft's int8 models with PyTorch's on held-out data.

    tools/python --peers tools/benchmarks/quantize_accuracy.py

Stock PyTorch loads and runs graft's files. The exit status is 1 if one of them is more than
0.5 dB below PyTorch's own recipe.
"""

import argparse
import pathlib
import sys
import tempfile

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # Registers the operators in graft's files.

from tools.benchmarks import quantize_peer
from tools.benchmarks.artifacts import Artifacts
from tools.models import accuracy, catalog, command, export, files

_ALLOWED_LOSS_DB = 0.5


@torch.no_grad()
def _outputs(model: torch.nn.Module, calls: list[catalog.Tensors]) -> list[np.ndarray]:
    return [export.flatten(model(**inputs))["0"].numpy() for inputs in calls]


def _score(actual: list[np.ndarray], expected: list[np.ndarray]) -> tuple[float, str]:
    agreement = np.mean(np.concatenate(actual).argmax(1) == np.concatenate(expected).argmax(1))
    sqnr_db = accuracy.sqnr_db(actual, expected)
    return sqnr_db, f"{sqnr_db:.1f} dB, {agreement:.0%}"


def _compare(chosen: files.Export, options: argparse.Namespace, output: pathlib.Path) -> bool:
    specimen = catalog.SPECIMENS[chosen.model]
    model = specimen.build()
    calls = [specimen.inputs(range(index, index + 1), True) for index in range(options.samples)]
    expected = _outputs(model, calls)
    dynamic = Artifacts(chosen).dynamic
    peer = quantize_peer.quantize(model, chosen, dynamic)
    peer_db, peer_text = _score(_outputs(peer, calls), expected)
    keeps_up = True
    for flags in ([], ["--dynamic"]) if dynamic else ([],):
        data = ["--calibration", str(chosen.calibration), *flags]
        report = command.graft(options.binaries, "quantize", chosen.archive, *data, "-o", output)
        sqnr_db, text = _score(_outputs(torch.export.load(output).module(), calls), expected)
        size = report["bytes"] / report["float_bytes"]
        print(f"| {' '.join([chosen.name, *flags])} | {text} | {peer_text} | {size:.3f} |")
        keeps_up &= sqnr_db >= peer_db - _ALLOWED_LOSS_DB
    return keeps_up


def main() -> None:
    """Prints a row for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=64, help="held-out inputs")
    options, exports = quantize_peer.parse(parser, "resnet18", "resnet50", "distilbert")
    print("| Model | graft: SQNR, top-1 agreement | PyTorch | Size / float |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        results = [_compare(chosen, options, pathlib.Path(folder, "q.pt2")) for chosen in exports]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
