"""Times a stream of requests, no two of one length, beside ONNX Runtime and OpenVINO.

    tools/python --peers tools/benchmarks/stream.py

Each request is made twice in a row: the first call meets a new shape, and the second does not.
"""

import argparse
import contextlib
import os
import pathlib
import random
import statistics
import sys
import tempfile

import numpy as np
import safetensors.torch
import torch

from tools.benchmarks import convert, machine
from tools.benchmarks.artifacts import ANY_LENGTH, Artifacts
from tools.benchmarks.results import GRAFT
from tools.benchmarks.worker import Worker
from tools.models import accuracy, catalog, command, export, files

_PEERS = ("onnxruntime", "openvino")
_LENGTHS = range(8, 128)
_WARM_UP_LENGTH = 7
_ROUNDS = 8


def _request(length: int) -> catalog.Tensors:
    ids = torch.randint(1000, 20000, (1, length), generator=torch.Generator().manual_seed(length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def _prepare(artifacts: Artifacts, binaries: pathlib.Path, folder: pathlib.Path) -> np.ndarray:
    """Writes the models and the requests, and returns eager PyTorch's output for the first."""
    export.ensure(artifacts.export)
    command.graft(
        binaries, "optimize", "--no-verify", artifacts.export.archive, "-o", artifacts.graft("fp32")
    )
    first = _request(_WARM_UP_LENGTH)
    model = convert.Positional(catalog.SPECIMENS[artifacts.export.model].build(), list(first))
    if not artifacts.onnx(ANY_LENGTH).exists():
        torch.onnx.export(
            model.eval(),
            tuple(first.values()),
            artifacts.onnx(ANY_LENGTH),
            input_names=list(first),
            dynamic_axes={name: {1: "length"} for name in first},
            opset_version=20,
            dynamo=False,
        )
    safetensors.torch.save_file(first, folder / "first.safetensors")
    for turn in range(_ROUNDS):
        lengths = list(_LENGTHS[turn::_ROUNDS])
        random.Random(turn).shuffle(lengths)
        (folder / str(turn)).mkdir()
        for index in range(2 * len(lengths)):
            path = folder / str(turn) / f"{index:03}.safetensors"
            safetensors.torch.save_file(_request(lengths[index // 2]), path)
    with torch.no_grad():
        output: np.ndarray = model.eval()(*first.values()).numpy()
    return output


def _race(
    artifacts: Artifacts, binaries: pathlib.Path, threads: int
) -> dict[str, list[list[float]]]:
    """Returns the seconds of each contender's calls, round by round."""
    chosen = artifacts.export
    peer = (sys.executable, pathlib.Path(__file__).with_name("peer_worker.py"))
    commands: dict[str, list[str | pathlib.Path]] = {
        GRAFT: [binaries / "tools/benchmarks/graft_worker", artifacts.graft("fp32")],
        **{n: [*peer, n, ANY_LENGTH, chosen.folder, chosen.name, str(threads)] for n in _PEERS},
    }
    with contextlib.ExitStack() as stack:
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        expected = _prepare(artifacts, binaries, folder)
        workers = {}
        for name, words in commands.items():
            workers[name] = Worker(words, os.environ | {"OMP_NUM_THREADS": str(threads)})
            stack.callback(workers[name].close)
            output, _ = workers[name].first_result(folder / "first.safetensors")
            if accuracy.relative_error(output, expected) > accuracy.TOLERANCE:
                sys.exit(f"{name} gives a wrong output")
        seconds: dict[str, list[list[float]]] = {name: [] for name in workers}
        for turn in range(_ROUNDS):
            for name in list(workers)[:: -1 if turn % 2 else 1]:
                workers[name].time(2)  # It brings the model back into the caches.
                seconds[name].append(workers[name].stream(folder / str(turn)))
        return seconds


def main() -> None:
    """Prints a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="minilm", choices=("minilm", "distilbert"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", type=pathlib.Path, default=files.default_folder())
    parser.add_argument("--binaries", type=pathlib.Path, help="a copy of bazel-bin to use")
    options = parser.parse_args()
    binaries = options.binaries or command.build("//tools/graft", "//tools/benchmarks:graft_worker")
    seconds = _race(
        Artifacts(files.Export(options.folder, options.model)), binaries, options.threads
    )
    new = {name: [statistics.mean(calls[::2]) for calls in each] for name, each in seconds.items()}
    print(f"{machine.processor()}, {options.threads} threads.\n")
    print("| Engine | New shape, ms | Repeat, ms | New over repeat | Time over graft's |")
    print("|---|---|---|---|---|")
    for name, rounds in seconds.items():
        again = [statistics.mean(calls[1::2]) for calls in rounds]
        print(
            f"| {name} | {1e3 * statistics.median(new[name]):.2f}"
            f" | {1e3 * statistics.median(again):.2f}"
            f" | {statistics.median(np.divide(new[name], again)):.2f}"
            f" | {statistics.median(np.divide(new[name], new[GRAFT])):.2f} |"
        )


if __name__ == "__main__":
    main()
