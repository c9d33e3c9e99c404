"""Measures the peak memory of `graft quantize` on 100 and on 1,000 calibration inputs.

    tools/python --peers tools/benchmarks/quantize_memory.py

The exit status is 1 if it grows by more than a tenth.
"""

import argparse
import itertools
import pathlib
import subprocess
import sys
import tempfile

from tools.benchmarks import quantize_peer
from tools.models import files

# A child's peak starts from its parent's, so a small process has to come between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _peak_mebibytes(chosen: files.Export, binaries: pathlib.Path, calls: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data = pathlib.Path(folder, "calibration")
        data.mkdir()
        sources = itertools.cycle(sorted(chosen.calibration.resolve().iterdir()))
        for index in range(calls):
            (data / f"{index:04}.safetensors").symlink_to(next(sources))
        command: list[str | pathlib.Path] = [binaries / "tools/graft/graft", "quantize"]
        command += [chosen.archive, "-o", f"{data}.pt2"]
        command += ["--calibration", data, "--validation", chosen.inputs]
        return int(subprocess.check_output([sys.executable, "-c", _MEASURE, *command])) / 1024


def main() -> None:
    """Prints a row for each model."""
    options, exports = quantize_peer.parse(argparse.ArgumentParser(description=__doc__), "resnet18")
    print("| Model | 100 inputs | 1,000 inputs |\n|---|---|---|")
    flat = True
    for chosen in exports:
        few, many = (_peak_mebibytes(chosen, options.binaries, calls) for calls in (100, 1000))
        print(f"| {chosen.name} | {few:.0f} MiB | {many:.0f} MiB |", flush=True)
        flat &= many <= 1.1 * few
    sys.exit(0 if flat else 1)


if __name__ == "__main__":
    main()
