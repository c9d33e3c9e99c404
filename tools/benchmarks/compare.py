"""Times graft beside its peers: same weights, inputs and threads, with outputs checked.

    tools/python --peers tools/benchmarks/compare.py
    tools/python --peers tools/benchmarks/compare.py resnet18 --peers onnxruntime

docs/performance.md has the method. The exit status is 1 if a contender failed or was wrong.
"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import pathlib
import statistics
import subprocess
import sys
import time

import safetensors.numpy

from tools.benchmarks import machine, report
from tools.benchmarks.artifacts import Artifacts
from tools.benchmarks.results import GRAFT, Entry, Race, Results
from tools.benchmarks.worker import Worker, WorkerError
from tools.models import accuracy, command, files

_HERE = pathlib.Path(__file__).parent
_MODELS = (
    *("resnet18", "resnet50", "timm_mobilenet_v2", "timm_mobilenet_v3", "timm_efficientnet_b0"),
    *("vit_b_16", "distilbert", "minilm"),
)
_SECONDS_PER_TURN = 0.12


class Comparison:
    """Runs races with the command line's options."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._binaries = options.binaries or command.build(
            "//tools/graft", "//tools/benchmarks:fma_peak", "//tools/benchmarks:graft_worker"
        )
        self._environment = os.environ | {
            "OMP_NUM_THREADS": str(options.threads),
            "CXX": "x86_64-conda-linux-gnu-g++",
        }

    def new_results(self) -> Results:
        """Describes the machine, and measures its peak."""
        peak = subprocess.check_output(
            self._binaries / "tools/benchmarks/fma_peak", env=self._environment
        )
        libraries = ("torch", "onnxruntime", "openvino")
        return Results(
            processor=machine.processor(),
            threads=self._options.threads,
            peak_gflops=float(peak),
            versions={library: importlib.metadata.version(library) for library in libraries},
        )

    def race(self, artifacts: Artifacts, precision: str) -> Race:
        """Starts each contender, checks it, and then times them in turns."""
        export = artifacts.export
        race = Race(
            export.model, export.batch, precision, json.loads(artifacts.facts.read_text())["flops"]
        )
        with contextlib.ExitStack() as stack:
            workers = {}
            for name in [GRAFT, *self._peers(artifacts, precision)]:
                try:
                    preparation = self._prepare(artifacts, precision) if name == GRAFT else 0
                    worker = Worker(self._command(name, artifacts, precision), self._environment)
                    stack.callback(worker.close)
                    race.entries[name] = _checked_entry(worker, artifacts, precision)
                    race.entries[name].preparation_seconds = preparation
                    workers[name] = worker
                except (WorkerError, command.CommandError) as error:
                    race.failures[name] = str(error)
            self._alternate(race, workers)
        return race

    def _peers(self, artifacts: Artifacts, precision: str) -> list[str]:
        peers = self._options.peers or report.usual_peers(artifacts.export)
        if precision == "int8":
            return [peer for peer in peers if peer in report.RIVALS]
        if precision == "bf16":
            return [peer for peer in peers if peer == "openvino"]
        return list(peers)

    def _prepare(self, artifacts: Artifacts, precision: str) -> float:
        if self._options.reuse and artifacts.graft(precision).exists():
            return 0
        export = artifacts.export
        arguments: list[str | pathlib.Path] = ["optimize", "--no-verify"]
        if precision == "int8":
            arguments = ["quantize", "--no-verify", "--calibration", export.calibration]
            arguments += ["--dynamic"] if artifacts.dynamic else []
        start = time.perf_counter()
        command.graft(self._binaries, *arguments, export.archive, "-o", artifacts.graft(precision))
        return time.perf_counter() - start

    def _command(self, name: str, artifacts: Artifacts, precision: str) -> list[str | pathlib.Path]:
        if name == GRAFT:
            worker = self._binaries / "tools/benchmarks/graft_worker"
            return [worker, artifacts.graft(precision), *["--bf16"] * (precision == "bf16")]
        export = artifacts.export
        script = (sys.executable, _HERE / "peer_worker.py")
        return [*script, name, precision, export.folder, export.name, str(self._options.threads)]

    def _alternate(self, race: Race, workers: dict[str, Worker]) -> None:
        # TorchScript optimizes its graph during the first two calls.
        calls = {
            name: max(1, round(_SECONDS_PER_TURN / min(worker.time(3))))
            for name, worker in workers.items()
        }
        order = list(workers)
        for _ in range(self._options.rounds):
            for name in order:
                # Where calls are short, a first one brings the model back into the caches.
                seconds = workers[name].time(calls[name] + (calls[name] > 1))
                race.entries[name].rounds.append(statistics.median(seconds[-calls[name] :]))
            order.reverse()
        for name, worker in workers.items():
            race.entries[name].peak_bytes = worker.peak_bytes()


def _checked_entry(worker: Worker, artifacts: Artifacts, precision: str) -> Entry:
    export = artifacts.export
    output, seconds = worker.first_result(export.inputs)
    if precision == "fp32":
        error = accuracy.relative_error(output, safetensors.numpy.load_file(export.outputs)["0"])
        if error > accuracy.TOLERANCE:
            raise WorkerError(f"its output is off by {error:.1e} of the largest value")
        return Entry(seconds, error=error)
    expected = safetensors.numpy.load_file(artifacts.held_out_outputs)
    actual = [worker.run(export.held_out / f"{stem}.safetensors") for stem in expected]
    worker.run(export.inputs)  # Those that are timed.
    return Entry(seconds, sqnr_db=accuracy.sqnr_db(actual, list(expected.values())))


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=[*_MODELS, *(f"{name}-b8" for name in _MODELS)],
        help="such as resnet50, or resnet50-b8 for batch 8",
    )
    add("--peers", nargs="+", choices=report.PEERS)
    has_bf16 = "avx512_bf16" in machine.features()
    precisions = [name for name in report.PRECISIONS if has_bf16 or name != "bf16"]
    add("--precisions", nargs="+", choices=precisions, default=precisions)
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=9)
    add("--folder", type=pathlib.Path, default=files.default_folder(), help="where models are kept")
    add("--binaries", type=pathlib.Path, help="a copy of bazel-bin to use, instead of building")
    add("--reuse", action="store_true", help="keep the files that graft made in an earlier run")
    add("--results", type=pathlib.Path, help="a JSON file to write, for report.py")
    add("--publish", action="store_true", help="write the table and plot of docs/performance.md")
    options = parser.parse_args()
    if options.rounds < 2 or options.threads < 1:
        parser.error("it takes at least two rounds and one thread")
    return options


def main() -> int:
    """Runs the comparison, and prints its table."""
    options = _parse()
    models = [Artifacts(files.Export.named(options.folder, name)) for name in options.models]
    rounded = options.precisions != ["fp32"]
    if missing := [model.export.name for model in models if not model.is_converted(rounded)]:
        convert = [sys.executable, _HERE / "convert.py", "--folder", options.folder, *missing]
        convert += [] if rounded else ["--fp32"]
        if status := subprocess.run(convert, stdout=sys.stderr, check=False).returncode:
            return status

    comparison = Comparison(options)
    results = comparison.new_results()
    for model in models:
        for precision in options.precisions:
            race = comparison.race(model, precision)
            results.races.append(race)
            print(report.progress(race), file=sys.stderr, flush=True)
            if options.results:
                results.save(options.results)
    print(report.markdown(results))
    if options.publish:
        report.publish(results)
    return int(any(race.failures for race in results.races))


if __name__ == "__main__":
    sys.exit(main())
