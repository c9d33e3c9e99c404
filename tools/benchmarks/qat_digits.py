"""Compares quantization-aware training with rounding after training, on the digits.

    tools/python tools/benchmarks/qat_digits.py

Each seed splits the data and trains the example's float model anew. The figures are those of
`graft run` on the 500 images that the seed holds out, and are summed or averaged over the seeds.
"""

import argparse
import collections
import pathlib
import subprocess
import tempfile

import safetensors.torch
import torch
from torch import Tensor, nn

from examples.digits import train, train_quantized


def _save(images: Tensor, path: pathlib.Path) -> None:
    safetensors.torch.save_file({"images": images.clone()}, path)


def _measure(graft: str, seed: int, folder: pathlib.Path) -> dict[str, tuple[int, float]]:
    """For each way to make a model, its mistakes and its loss."""

    def run(line: str) -> None:
        command = [graft, *line.split(), "--threads", "1"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    torch.manual_seed(seed)
    training, (images, labels) = train.split_digits()
    torch.export.save(train.export(train.train(*training), images), folder / "float.pt2")
    _save(images, folder / "test.safetensors")
    _save(training[0], folder / "calibration.safetensors")

    names = ["float"]
    for bits in (8, 4):
        for rounding in ("NEAREST", "COMPENSATED"):
            names.append(f"int{bits}_{rounding.lower()}")
            weights = f"weights {{ bits: {bits} rounding: {rounding} }}"
            (folder / "recipe").write_text(f"version: 2 defaults {{ {weights} }}")
            run(
                "quantize float.pt2 --calibration calibration.safetensors --recipe recipe "
                f"--no-verify -o {names[-1]}.pt2"
            )
        names.append(f"int{bits}_trained")
        run(f"qat prepare float.pt2 --weights int{bits} -o prepared.pt2")
        trained = train_quantized.fine_tune(str(folder / "prepared.pt2"), *training)
        torch.export.save(trained, folder / "trained.pt2")
        run(f"qat convert trained.pt2 -o {names[-1]}.pt2")

    figures = {}
    for name in names:
        run(f"run {name}.pt2 --inputs test.safetensors --output logits.safetensors")
        logits = safetensors.torch.load_file(folder / "logits.safetensors")["0"]
        mistakes = int((logits.argmax(1) != labels).sum())
        figures[name] = mistakes, float(nn.functional.cross_entropy(logits, labels))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graft", type=pathlib.Path, default="bazel-bin/tools/graft/graft")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 9))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    by_name = collections.defaultdict(list)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            found = _measure(str(arguments.graft.resolve()), seed, pathlib.Path(folder))
        for name, figures in found.items():
            by_name[name].append(figures)
    for name, runs in by_name.items():
        mistakes, losses = zip(*runs, strict=True)
        print(
            f"{name:17} {sum(mistakes):4} mistakes in {len(runs) * train.TEST_IMAGES}, "
            f"loss {sum(losses) / len(runs):.4f}; by seed {mistakes}"
        )


if __name__ == "__main__":
    main()
