"""Compares `torch.compile(backend="graft")` with Inductor with freezing, at batch 1.

Run it from the root, as a module, with a Python that has the wheel, timm and transformers. Each
back end has a process of its own. They compile one after the other, and then take turns.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from multiprocessing.connection import Connection
from typing import Any

_CALLS = 10  # In one turn.


def _serve(name: str, backend: str, cache: str, pipe: Connection) -> None:
    """Sends the seconds until the first result, and then a turn's median for each request."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
    os.environ["TORCHINDUCTOR_FREEZING"] = str(int(backend == "inductor"))
    import torch
    from torch.utils import _pytree as pytree

    from tools.models import catalog

    warnings.filterwarnings("error", "graft leaves")
    specimen = catalog.MEASURED[name]
    module, inputs = specimen.build(), specimen.inputs(range(1), True)
    with torch.no_grad():
        expected = pytree.tree_leaves(module(**inputs))
        start = time.perf_counter()
        fast = torch.compile(module, backend=backend)
        actual = pytree.tree_leaves(fast(**inputs))
        first = time.perf_counter() - start
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
        pipe.send(first)
        while pipe.recv():
            times = []
            for _ in range(_CALLS):
                start = time.perf_counter()
                fast(**inputs)
                times.append(time.perf_counter() - start)
            pipe.send(statistics.median(times))


class _Worker:
    def __init__(self, name: str, backend: str, cache: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(name, backend, cache, theirs))
        self._process.start()
        theirs.close()
        self.first_seconds: float = self._pipe.recv()

    def turn(self) -> Any:
        time.sleep(0.25)  # The other's OpenMP threads stop spinning.
        self._pipe.send(True)
        return self._pipe.recv()

    def stop(self) -> None:
        self._pipe.send(False)
        self._process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "distilbert"])
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as cache:
            ours, cold = _Worker(name, "graft", cache), _Worker(name, "inductor", cache)
            rounds = [(ours.turn(), cold.turn()) for _ in range(arguments.rounds)]
            ours.stop()
            cold.stop()
            warm = _Worker(name, "inductor", cache)
            warm.stop()
        mine, theirs = (statistics.median(side) * 1e3 for side in zip(*rounds, strict=True))
        ratio = statistics.median(second / first for first, second in rounds)
        print(
            f"{name}: a call takes {mine:.2f} ms against {theirs:.2f} ms ({ratio:.2f}×); the first "
            f"result {ours.first_seconds:.1f} s against {cold.first_seconds:.1f} s "
            f"({cold.first_seconds / ours.first_seconds:.1f}×), or {warm.first_seconds:.1f} s "
            "with Inductor's cache filled",
            flush=True,
        )


if __name__ == "__main__":
    main()
