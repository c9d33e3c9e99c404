"""Times freezing and folding against torch.jit.freeze, and against the number of layers.

tools/bazel build //freezing/module:freeze_timer
tools/python tools/benchmarks/freeze_cost.py

Each round loads the file afresh on both sides, and times the one call that follows. Both share
storage with the source module.
"""

import argparse
import pathlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable

import torch
import torchvision
from torch import nn

from tools.fixtures import randomize_batch_norms
from tools.models.files import ROOT

TIMER = ROOT / "bazel-bin/freezing/module/freeze_timer"
MAX_SHARE_OF_PYTORCH = 1.0
MAX_GROWTH = 15.0  # For ten times the layers.

Timing = Callable[[], float]


def _saved(module: torch.jit.ScriptModule, path: pathlib.Path) -> pathlib.Path:
    torch.jit.save(module, path)
    return path


def _in_eval_mode(model: nn.Module) -> nn.Module:
    randomize_batch_norms(model)
    return model.eval()


def _chain(blocks: int) -> nn.Module:
    layers = [
        layer
        for _ in range(blocks)
        for layer in (nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
    ]
    return _in_eval_mode(nn.Sequential(*layers))


def _graft(timer: subprocess.Popen[str], path: pathlib.Path, batch_norms: int) -> Timing:
    def run() -> float:
        assert timer.stdin is not None and timer.stdout is not None
        print(path, file=timer.stdin, flush=True)
        milliseconds, folded = timer.stdout.readline().split()
        if int(folded) != batch_norms:
            raise RuntimeError(f"{path.name}: {folded} of {batch_norms} BatchNorms were folded")
        return float(milliseconds)

    return run


def _pytorch(path: pathlib.Path) -> Timing:
    def run() -> float:
        module = torch.jit.load(path)
        start = time.perf_counter()
        torch.jit.freeze(module)
        return (time.perf_counter() - start) * 1000

    return run


def _compare(title: str, first: Timing, second: Timing, rounds: int, limit: float) -> bool:
    """Prints the medians and the median ratio of alternating rounds."""
    pairs = [(first(), second()) for _ in range(rounds)]
    left, right = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    print(f"{title}: {left:.0f} ms / {right:.0f} ms, ratio {ratio:.2f} (limit {limit:g})")
    return ratio <= limit


def main() -> None:
    """Exits with 1 if a ratio is over its limit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--blocks", type=int, default=50, help="of the shorter chain")
    options = parser.parse_args()
    resnet = _in_eval_mode(torchvision.models.resnet50())
    forms = {
        "scripted": torch.jit.script(resnet),
        "traced": torch.jit.trace(resnet, torch.randn(1, 3, 64, 64), check_trace=False),
    }
    met = []
    timer = subprocess.Popen([TIMER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with timer, tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        for form, module in forms.items():
            path = _saved(module, folder / f"{form}.pt")
            title = f"ResNet-50, {form}, graft / torch.jit.freeze"
            timings = _graft(timer, path, 53), _pytorch(path)
            met.append(_compare(title, *timings, options.rounds, MAX_SHARE_OF_PYTORCH))
        long, short = (
            _graft(timer, _saved(torch.jit.script(_chain(n)), folder / f"{n}.pt"), n)
            for n in (10 * options.blocks, options.blocks)
        )
        title = f"{30 * options.blocks} layers / {3 * options.blocks} layers"
        met.append(_compare(title, long, short, options.rounds, MAX_GROWTH))
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
