"""Taking models apart: into regions, into their differences, and down to a fault."""

import os
import pathlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from graft import _arguments, _data, _progress
from graft._arguments import Path
from graft._engine import engine_options
from graft._errors import InvalidArgumentError
from graft._jobs import model_of
from graft._library import native
from graft._model import Model, ModelLike, title_of
from graft._reports import Record, Report


class Region(Record):
    """Supported calls that run as one model. `nodes` has their layers, in order."""

    name: str
    nodes: list[str]
    inputs: list[Record]
    outputs: list[Record]
    model: Model


class Partition(Report):
    """The regions, in the order in which they run, and each other call with its `reason`."""

    regions: list[Region]
    left_out: list[Record]
    _whole: native.Regions

    def save(self, folder: Path) -> list[pathlib.Path]:
        """Saves each region as a `.pt2`, and the graph of the rest as text. Returns the former."""
        paths = self._whole.save(_arguments.encoded(folder))
        return [pathlib.Path(os.fsdecode(path)) for path in paths]


def partition(
    model: ModelLike,
    supported: str | Iterable[Any] = (),
    *,
    patterns: Path | None = None,
    inputs: Any = None,
) -> Partition:
    """Cuts a model into the regions that a back end supports.

    Args:
        model: The model.
        supported: The operators that the back end runs: "aten.relu", or `torch.ops.aten.relu`.
        patterns: A table of the chains that it fuses: a file, or the name of a built-in one.
        inputs: One call, which gives each region its sample inputs. By default, the model's own.
    """
    is_one = isinstance(supported, str) or callable(supported)
    names = list(map(_arguments.operator_name, [supported] if is_one else supported))
    if not names and patterns is None:
        raise InvalidArgumentError("give the supported operators, or patterns=")
    table = None if patterns is None else native.PatternTable.named(_arguments.encoded(patterns))
    loaded = Model(model)._native
    call = _data.one_call(loaded, inputs)
    outcome, whole = native.partition(loaded, names, table, call, title_of(model, "the model"))
    report = Partition._of_job(outcome)
    for region in report.regions:
        del region["file"]
    report.regions = [
        Region(region, model=Model._of(own))
        for region, own in zip(report.regions, outcome["models"], strict=True)
    ]
    report._whole = whole
    return report


class Diff(Report):
    """What became of each layer. A change has a `kind`, `layers` and a `detail`."""

    changes: list[Record]


def diff(before: ModelLike, after: ModelLike) -> Diff:
    """Lists the layers that were folded, replaced or quantized. Its page draws both graphs."""
    titles = title_of(before, "before"), title_of(after, "after")
    return Diff._of_job(native.diff(Model(before)._native, Model(after)._native, titles))


class ReduceReport(Report):
    """How far `reduce` got, and how many `runs` of the test that took."""

    calls_before: int
    calls_after: int
    runs: int
    timed_out: int


def _criterion(test: Any, tolerance: float | None, engine: dict[str, Any]) -> native.Criterion:
    if isinstance(test, str):
        _arguments.choice("the test", test, ("engine differs", "optimize differs"))
    if test == "engine differs":
        if tolerance is not None and not tolerance >= 0:
            raise InvalidArgumentError("tolerance cannot be negative")
        return native.Criterion.engine(engine_options(**engine), tolerance)
    if tolerance is not None or engine:
        raise InvalidArgumentError('tolerance= and engine= are for the test "engine differs"')
    if test == "optimize differs":
        return native.Criterion.optimize()
    if callable(test):
        return native.Criterion.function(lambda model: bool(test(Model._of(model))))
    if not (command := [os.fsencode(word) for word in test]):
        raise InvalidArgumentError("the test's command is empty")
    return native.Criterion.command(command)


def reduce(
    model: ModelLike,
    test: Literal["engine differs", "optimize differs"] | Callable[[Model], Any] | Sequence[Path],
    inputs: Any = None,
    *,
    randomize: bool = False,
    timeout: float | None = None,
    save_to: Path | None = None,
    tolerance: float | None = None,
    engine: dict[str, Any] | None = None,
    progress: _progress.Progress = True,
) -> Model:
    """Returns the smallest model found that still shows a fault.

    Args:
        model: A model that shows it.
        test: A function that says whether a candidate shows it; the words of a command that is
            given a `.pt2` and then exits with 0; or one of the two built-in tests. A function
            runs in this process, with no time limit. The others survive a crash.
        inputs: One call. By default, the model's own sample inputs. A candidate has its own, as
            `sample_inputs`.
        randomize: Replaces all weights and inputs with random ones, for a bug report.
        timeout: The limit for each candidate, in seconds; 300 by default.
        save_to: A `.pt2` that always holds the best so far, also after Ctrl-C.
        tolerance: How far the engine may differ, as a share of a result's largest value.
        engine: The keywords of the `Engine` that is to differ.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.

    Returns:
        A model whose `report` is a `ReduceReport`.
    """
    if timeout is not None and not timeout > 0:
        raise InvalidArgumentError("timeout must be above 0")
    criterion = _criterion(test, tolerance, engine or {})
    loaded = Model(model)._native
    with _progress.shown(progress) as tell:
        outcome = native.reduce(
            loaded,
            criterion,
            inputs=_data.one_call(loaded, inputs),
            randomize=randomize,
            timeout=timeout,
            save_to=_arguments.encoded(save_to),
            progress=tell,
        )
    return model_of(outcome, ReduceReport)
