"""A program's list of expected failures, and how a run stands to it."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from google.protobuf import text_format

from conformance.exchange import wire
from conformance.exchange.exam import Failure, Skip
from tools.regen_goldens.schema import CorpusError

Outcomes = Mapping[str, Failure | Skip | None]

_HEADING = """\
# proto-file: conformance/exchange/exchange.proto
# proto-message: graft.conformance.exchange.FailureList

"""


@dataclasses.dataclass(frozen=True)
class Expected:
    at: str
    reason: str


def read(path: Path) -> dict[str, Expected]:
    try:
        listed = text_format.Parse(path.read_text("utf-8"), wire.new("FailureList"))
    except (OSError, UnicodeError, text_format.ParseError) as error:
        raise CorpusError(f"{path}: {error}") from None
    expected = {}
    for entry in listed.failure:
        for test in entry.test:
            if test in expected:
                raise CorpusError(f"{path}: {test} is listed twice")
            expected[test] = Expected(entry.at, entry.reason)
    return expected


def write(path: Path, expected: Mapping[str, Expected]) -> None:
    """Points of one case's grid that fail alike share an entry."""
    listed = wire.new("FailureList")
    entries = {}
    for test, failure in expected.items():
        key = (*test.split("/")[:3], failure)
        if key not in entries:
            entries[key] = listed.failure.add(at=failure.at, reason=failure.reason)
        entries[key].test.append(test)
    path.write_text(_HEADING + text_format.MessageToString(listed, as_utf8=True), "utf-8")


def updated(
    expected: Mapping[str, Expected], outcomes: Outcomes, names: Collection[str]
) -> dict[str, Expected]:
    """The list that fits `outcomes`. Tests that did not run keep their entries."""
    result = {}
    for name in names:
        outcome, known = outcomes.get(name), expected.get(name)
        if isinstance(outcome, Failure):
            is_same = known is not None and known.at == outcome.at
            result[name] = Expected(outcome.at, known.reason if known and is_same else "")
        elif known is not None and name not in outcomes:
            result[name] = known
    return result


def surprises(
    expected: Mapping[str, Expected], outcomes: Outcomes, names: Collection[str]
) -> Iterator[str]:
    """A line for each way in which the run and the list disagree."""
    for name, listed in expected.items():
        if name not in names:
            yield f"{name}: is listed, but there is no such test"
        elif not listed.reason:
            yield f"{name}: is listed without a reason"
    for name, outcome in outcomes.items():
        known = expected.get(name)
        if not isinstance(outcome, Failure):
            if known is not None:
                yield f"{name}: is listed, but {'was skipped' if outcome else 'passes'}"
        elif known is None:
            yield f"{name}: {outcome.at}: {outcome.message}"
        elif known.at != outcome.at:
            yield f"{name}: is listed for {known.at}, but fails at {outcome.at}: {outcome.message}"
