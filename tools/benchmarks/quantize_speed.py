"""Times graft's int8 beside its own direct float32 convolution and PyTorch's frozen int8.

    tools/python --peers tools/benchmarks/quantize_speed.py

The contenders take turns, and each ratio is the median of those of the rounds.
"""

import argparse
import contextlib
import os
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable

import safetensors.torch
import torch

from tools.benchmarks import quantize_peer
from tools.benchmarks.worker import Worker
from tools.models import catalog, command, files

Timer = Callable[[int], list[float]]  # The seconds of each of some calls.

_CALLS_PER_TURN = 4
_SPIN_SECONDS = 0.25  # How long PyTorch's idle threads go on taking the cores.


def _frozen_int8(chosen: files.Export) -> Timer:
    inputs = tuple(safetensors.torch.load_file(chosen.inputs).values())
    model = quantize_peer.quantize(catalog.SPECIMENS[chosen.model].build(), chosen, dynamic=False)
    frozen = torch.jit.freeze(torch.jit.trace(model, inputs, check_trace=False).eval())

    def timer(calls: int) -> list[float]:
        seconds = []
        for _ in range(calls):
            start = time.perf_counter()
            frozen(*inputs)
            seconds.append(time.perf_counter() - start)
        time.sleep(_SPIN_SECONDS)
        return seconds

    return timer


def _race(chosen: files.Export, options: argparse.Namespace, folder: pathlib.Path) -> None:
    int8, folded = folder / "int8.pt2", folder / "folded.pt2"
    data = ["--calibration", str(chosen.calibration)]
    command.graft(options.binaries, "quantize", chosen.archive, *data, "-o", int8)
    command.graft(options.binaries, "optimize", chosen.archive, "-o", folded)
    program = options.binaries / "tools/benchmarks/graft_worker"
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    with contextlib.ExitStack() as stack:
        timers: list[Timer] = []
        for arguments in ([int8], [folded, "--direct"]):
            worker = Worker([program, *arguments], environment)
            stack.callback(worker.close)
            worker.first_result(chosen.inputs)
            timers.append(worker.time)
        timers.append(_frozen_int8(chosen))
        for timer in timers:
            timer(_CALLS_PER_TURN)
        rounds = [[min(timer(_CALLS_PER_TURN)) for timer in timers] for _ in range(options.rounds)]
    cells = [f"{1000 * statistics.median(times[0] for times in rounds):.1f} ms"]
    cells += [f"{statistics.median(times[i] / times[0] for times in rounds):.2f}×" for i in (1, 2)]
    print(f"| {chosen.name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    """Prints a row for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--threads", type=int, default=2)
    options, exports = quantize_peer.parse(parser, "resnet18", "resnet50")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    print("| Model | int8 | Against direct float32 | Against PyTorch's int8 |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for chosen in exports:
            _race(chosen, options, pathlib.Path(folder))


if __name__ == "__main__":
    main()
