"""Times `graft compare` against PyTorch's loggers and shadows, and checks that its memory is flat.

tools/bazel build //tools/graft
tools/python --peers tools/benchmarks/compare_cost.py

graft's time is that of the whole command. PyTorch's leaves out starting Python and loading the
models, and covers attaching the loggers, the calls, and the SQNR of what they logged.
"""

import argparse
import copy
import itertools
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import safetensors.torch
import torch
from torch import nn
from torch.ao.ns import _numeric_suite_fx as suite
from torch.ao.ns.fx.utils import compute_sqnr
from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

from tools.models import catalog, export, files

MAX_SHARE_OF_PYTORCH = 1.0
MAX_MEMORY_GROWTH = 1.1
MEMORY_CALLS = (100, 1000)

# A child's peak memory starts at its parent's size, so a small Python stands in between.
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _repeated(source: pathlib.Path, calls: int, folder: pathlib.Path) -> pathlib.Path:
    """Returns a folder of `calls` links to the files of `source`."""
    links = pathlib.Path(tempfile.mkdtemp(dir=folder))
    for index, file in zip(range(calls), itertools.cycle(sorted(source.iterdir()))):
        (links / f"{index:05}{file.suffix}").symlink_to(file.resolve())
    return links


def _images(folder: pathlib.Path) -> list[torch.Tensor]:
    return [safetensors.torch.load_file(file)["x"] for file in sorted(folder.iterdir())]


def _pytorch_suite(model: nn.Module, int8: nn.Module, images: list[torch.Tensor]) -> None:
    """Finds the three errors of each layer."""
    logger = suite.OutputLogger
    logged = suite.add_loggers("float", model, "int8", int8, logger)
    shadowed = suite.add_shadow_loggers("float", model, "int8", int8, logger)
    for image, module in itertools.product(images, (*logged, shadowed)):
        module(image)
    for results in (
        suite.extract_weights("float", model, "int8", int8),
        suite.extract_logger_info(*logged, logger, "int8"),
        suite.extract_shadow_logger_info(shadowed, logger, "int8"),
    ):
        suite.extend_logger_results_with_comparison(results, "float", "int8", compute_sqnr, "sqnr")


def _seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


class Benchmark:
    """Each check prints its figures, and returns whether they are within the limit."""

    def __init__(self, graft: pathlib.Path, model: files.Export, folder: pathlib.Path) -> None:
        export.ensure(model)
        self._graft, self._model, self._folder = graft, model, folder
        self._own = folder / f"{model.name}.int8.pt2"
        self._run("quantize", model.archive, "--calibration", model.calibration, "-o", self._own)

    def check_time(self, calls: int, rounds: int) -> bool:
        inputs = _repeated(self._model.held_out, calls, self._folder)
        images = _images(inputs)
        fused = quantize_fx.fuse_fx(catalog.SPECIMENS[self._model.model].build())
        mapping = get_default_qconfig_mapping()
        prepared = quantize_fx.prepare_fx(copy.deepcopy(fused), mapping, (images[0],))
        for image in _images(self._model.calibration):
            prepared(image)
        int8 = quantize_fx.convert_fx(prepared)
        converted = self._folder / "convert_fx.pt"
        torch.jit.save(torch.jit.trace(int8, images[0]), converted)

        others = {"the same int8 model": converted, "graft's int8 model": self._own}
        ours: dict[str, list[float]] = {title: [] for title in others}
        theirs = []
        for _ in range(rounds):
            theirs.append(_seconds(_pytorch_suite, fused, int8, images))
            for title, other in others.items():
                ours[title].append(_seconds(self._run, *self._compare(other, inputs)))
        ratios = []
        for title, times in ours.items():
            ratios.append(statistics.median(a / b for a, b in zip(times, theirs, strict=True)))
            print(
                f"{self._model.name}, {calls} inputs, {title}: {statistics.median(times):.2f} s"
                f" / PyTorch {statistics.median(theirs):.2f} s, ratio {ratios[-1]:.2f}"
            )
        return max(ratios) <= MAX_SHARE_OF_PYTORCH

    def check_memory(self) -> bool:
        peaks = []
        for calls in MEMORY_CALLS:
            inputs = _repeated(self._model.held_out, calls, self._folder)
            command = [self._graft, *self._compare(self._own, inputs)]
            peaks.append(
                int(subprocess.check_output([sys.executable, "-c", _PRINT_PEAK, *command]))
            )
            print(f"{self._model.name}, {calls} inputs: peak {peaks[-1] / 1024:.1f} MiB")
        return peaks[-1] <= MAX_MEMORY_GROWTH * peaks[0]

    def _compare(self, other: pathlib.Path, inputs: pathlib.Path) -> list[str | pathlib.Path]:
        return ["compare", self._model.archive, other, "--inputs", inputs]

    def _run(self, *arguments: str | pathlib.Path) -> None:
        subprocess.run([self._graft, *arguments], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    """Exits with 1 if a figure is over its limit."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--time", nargs="*", default=["resnet18", "resnet50"], metavar="MODEL")
    add("--memory", nargs="*", default=["mobilenet_v3_large"], metavar="MODEL")
    add("--calls", type=int, default=32, help="to time; PyTorch keeps the tensors of each")
    add("--rounds", type=int, default=3)
    add("--folder", type=pathlib.Path, default=files.default_folder())
    add("--graft", type=pathlib.Path, default=files.ROOT / "bazel-bin/tools/graft/graft")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():

        def benchmark(name: str) -> Benchmark:
            model = files.Export.named(options.folder, name)
            return Benchmark(options.graft, model, pathlib.Path(scratch))

        met = [benchmark(name).check_time(options.calls, options.rounds) for name in options.time]
        met += [benchmark(name).check_memory() for name in options.memory]
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
