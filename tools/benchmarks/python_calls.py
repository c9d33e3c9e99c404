"""Measures what a call of `graft.Engine` costs in Python beyond the same call in C++.

Run it with a Python that has the wheel. The C++ side is the loop of `graft bench`.
"""

import json
import os
import pathlib
import statistics
import sys
import tempfile
import time

import torch

import graft

_ROUNDS = 9
_CALLS = 5000


class _Nested(torch.nn.Module):
    """Takes keywords and returns a dict, as a Hugging Face model does."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = torch.nn.Linear(16, 16)

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"logits": self.fc(x) * mask, "hidden": x + mask}


def _in_cxx(path: pathlib.Path) -> float:
    """Runs the command in this process, so that both sides meet the same machine."""
    words = ["graft", "bench", str(path), "--runs", str(_CALLS), "--json"]
    terminal = os.dup(1)
    with tempfile.TemporaryFile() as output:
        sys.stdout.flush()
        os.dup2(output.fileno(), 1)
        graft._native.run_command([os.fsencode(word) for word in words])
        os.dup2(terminal, 1)
        os.close(terminal)
        output.seek(0)
        return float(json.load(output)["median_ms"]) * 1e3


def _in_python(path: pathlib.Path, by_keyword: bool) -> float:
    model = graft.load(path)
    engine, samples = graft.Engine(model), model.sample_inputs or ()
    args, kwargs = (
        ((), dict(zip(model.inputs, samples, strict=True))) if by_keyword else (samples, {})
    )
    times = []
    for _ in range(_CALLS):
        start = time.perf_counter_ns()
        engine(*args, **kwargs)
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1e3


def main() -> None:
    x = torch.randn(1, 16)
    cases = {
        "a tensor in, a tensor out": (torch.export.export(torch.nn.Linear(16, 16), (x,)), False),
        "two keywords in, a dict out": (torch.export.export(_Nested(), (x, x.clone())), True),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "model.pt2")
        for name, (program, by_keyword) in cases.items():
            torch.export.save(program, path)
            rounds = [(_in_cxx(path), _in_python(path, by_keyword)) for _ in range(_ROUNDS)]
            cxx, python = (statistics.median(side) for side in zip(*rounds, strict=True))
            print(f"{name}: C++ {cxx:.1f} µs, Python {python:.1f} µs, {python - cxx:+.1f} µs")


if __name__ == "__main__":
    main()
