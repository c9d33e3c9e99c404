"""Compares quantization-aware training with rounding after training, on the digits.

    tools/python tools/benchmarks/qat_digits.py

Each seed splits the data and trains the example's model anew. That is then fine-tuned, equally
long with fake quantization and without. The figures are those of `graft run`
on the 500 images that the seed holds out, and are summed or averaged over the seeds.
"""

import argparse
import collections
import pathlib
import subprocess
import tempfile
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor, nn

from examples.digits import train, train_quantized


def _save(images: Tensor, path: pathlib.Path) -> None:
    safetensors.torch.save_file({"images": images.clone()}, path)


def measure(
    graft: str, folder: pathlib.Path, seed: int, width: int, all_bits: Sequence[int]
) -> dict[str, tuple[int, float]]:
    """For each way to make a model, its mistakes and its loss."""

    def run(line: str) -> None:
        command = [graft, *line.split(), "--threads", "1"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    def fine_tune() -> None:
        torch.manual_seed(seed)
        trained = train_quantized.fine_tune(str(folder / "prepared.pt2"), *training)
        torch.export.save(trained, folder / "trained.pt2")

    torch.manual_seed(seed)
    training, (images, labels) = train.split_digits()
    torch.export.save(train.export(train.train(*training, width), images), folder / "start.pt2")
    _save(images, folder / "test.safetensors")
    _save(training[0], folder / "calibration.safetensors")
    run("mode train start.pt2 -o prepared.pt2")
    fine_tune()
    run("mode eval trained.pt2 -o float.pt2")

    names = ["float"]
    for bits in all_bits:
        for rounding in ("NEAREST", "COMPENSATED"):
            names.append(f"int{bits}_{rounding.lower()}")
            weights = f"weights {{ bits: {bits} rounding: {rounding} }}"
            (folder / "recipe").write_text(f"version: 2 defaults {{ {weights} }}")
            run(
                "quantize float.pt2 --calibration calibration.safetensors --recipe recipe "
                f"--no-verify -o {names[-1]}.pt2"
            )
        names.append(f"int{bits}_trained")
        run(f"qat prepare start.pt2 --weights int{bits} -o prepared.pt2")
        fine_tune()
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
    parser.add_argument("--width", type=int, default=train.WIDTH, help="of the first layer")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    graft = str(arguments.graft.resolve())
    by_name = collections.defaultdict(list)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            found = measure(graft, pathlib.Path(folder), seed, arguments.width, (8, 4))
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
