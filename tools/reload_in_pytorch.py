"""Checks that stock PyTorch loads the models that graft saved, and gets the golden answers.

GRAFT_SAVED_MODELS=$PWD/saved tools/bazel run //conformance/freezing:freezing_test
tools/python tools/reload_in_pytorch.py saved
"""

import argparse
import collections
import copy
import itertools
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from tools import fixtures
from tools.regen_goldens import goldens, schema, values
from tools.regen_goldens.schema import Message, Variant

_CONCERN = "freezing"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="what GRAFT_SAVED_MODELS named")
    root = parser.parse_args().folder
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    checked = failed = 0
    for name, case in schema.read_cases(_CONCERN).items():
        golden = goldens.read(name)
        if golden is None:
            sys.exit(f"the golden file of {name} is missing or damaged; run regen_goldens")
        for variant, recording in zip(
            schema.variants(_CONCERN, case), golden.recording, strict=True
        ):
            for step, calls in _saves(variant, recording):
                path = root / str(name) / f"{variant.point}@{step}"
                checked += 1
                if failure := _failure(path, calls):
                    failed += 1
                    print(f"{path}: {failure}")
    print(f"PyTorch {torch.__version__} reloaded {checked} models: {failed} wrong")
    return 1 if failed or not checked else 0


# A Call step, its inputs, and the golden outputs.
_Call = tuple[Message, tuple[Any, ...], Any]


def _saves(variant: Variant, recording: Message) -> Iterator[tuple[int, list[_Call]]]:
    """The number of each step that saves, with the calls that are then made of that file."""
    observed = collections.defaultdict(list)
    for each in recording.observation:
        observed[each.name].append(values.restore(each.datum))
    calls: dict[int, list[_Call]] = collections.defaultdict(list)
    for number, step in enumerate(variant.steps, start=1):
        if step.HasField("load"):
            loaded = observed["inputs"].pop(0)
        elif step.HasField("call"):
            inputs = observed["inputs"].pop(0) if step.call.inputs else loaded
            for _ in range(0 if step.HasField("error") else step.call.times):
                calls[number].append((step.call, inputs, observed["outputs"].pop(0)))
    for number, step in enumerate(variant.steps, start=1):
        if step.HasField("save_and_reload"):
            later = enumerate(variant.steps[number:], start=number + 1)
            unchanged = itertools.takewhile(lambda each: _only_looks(each[1]), later)
            yield number, [call for index, _ in unchanged for call in calls[index]]


def _only_looks(step: Message) -> bool:
    return step.HasField("call") or step.HasField("count")


def _failure(path: Path, calls: list[_Call]) -> str:
    try:
        exported = "archive_format" in fixtures.read_archive(path.read_bytes())
        with path.open("rb") as file:
            model = torch.export.load(file).module() if exported else torch.jit.load(file)
        for call, inputs, expected in calls:
            actual = (getattr(model, call.method) if call.method else model)(*copy.deepcopy(inputs))
            if _pytree.tree_structure(actual) != _pytree.tree_structure(expected):
                return "the outputs have another structure"
            if wrong := list(
                values.differences(expected, actual, values.tolerance_of(call), "outputs")
            ):
                return "; ".join(wrong)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""


if __name__ == "__main__":
    sys.exit(main())
