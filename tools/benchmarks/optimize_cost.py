"""Measures `graft optimize --no-verify` as a whole process, against Python's load and save.

    tools/bazel build //tools/graft
    tools/python tools/benchmarks/optimize_cost.py resnet50.pt2

The two run in alternation, on a file that is in the page cache. Fails if graft misses a target.
"""

import argparse
import dataclasses
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile

GRAFT = pathlib.Path(__file__).resolve().parents[2] / "bazel-bin/tools/graft/graft"
LOAD_AND_SAVE = "import sys, torch; torch.export.save(torch.export.load(sys.argv[1]), sys.argv[2])"
MIN_SPEEDUP = 4.0
MAX_MEMORY_IN_WEIGHTS = 2.5
MIB = 1 << 20


@dataclasses.dataclass(frozen=True)
class Cost:
    """What one process took."""

    seconds: float
    peak_bytes: int


def _measure(*command: str | pathlib.Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(seconds, usage.ru_maxrss * 1024)


def _weight_bytes(model: pathlib.Path) -> int:
    with zipfile.ZipFile(model) as archive:
        return sum(
            record.file_size
            for record in archive.infolist()
            if "/weights/weight_" in record.filename or "/constants/tensor_" in record.filename
        )


def main() -> int:
    """Prints the figures, and returns the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=pathlib.Path)
    parser.add_argument("--graft", type=pathlib.Path, default=GRAFT)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    idle = _measure(options.graft, "--help")
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        out = pathlib.Path(folder) / "out.pt2"
        for _ in range(options.rounds):
            ours.append(
                _measure(options.graft, "optimize", options.model, "-o", out, "--no-verify")
            )
            out.unlink()
            theirs.append(_measure(sys.executable, "-c", LOAD_AND_SAVE, options.model, out))
            out.unlink()

    for name, costs in (("graft --help", [idle]), ("graft optimize", ours), ("Python", theirs)):
        seconds = statistics.median(cost.seconds for cost in costs)
        peak = max(cost.peak_bytes for cost in costs)
        print(f"{name:<15} {seconds:6.2f} s {peak / MIB:6.0f} MiB")
    speedups = [b.seconds / a.seconds for a, b in zip(ours, theirs, strict=True)]
    speedup = statistics.median(speedups)
    weights = _weight_bytes(options.model)
    memory = (max(cost.peak_bytes for cost in ours) - idle.peak_bytes) / weights
    print(f"speed: {speedup:.1f}x Python's ({min(speedups):.1f} to {max(speedups):.1f})")
    print(f"memory above --help: {memory:.2f}x the {weights / MIB:.0f} MiB of weights")
    return 0 if speedup >= MIN_SPEEDUP and memory <= MAX_MEMORY_IN_WEIGHTS else 1


if __name__ == "__main__":
    sys.exit(main())
