"""Gives the corpus to a program that speaks exchange.proto, and scores it."""

import argparse
import collections
import sys
from collections.abc import Sequence
from pathlib import Path

from conformance.exchange import exam, failures
from conformance.exchange.testee import Testee
from tools.regen_goldens.schema import CorpusError

_COLUMNS = ("tests", "passed", "failed", "skipped")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m conformance.exchange", description=__doc__)
    parser.add_argument("--failures", type=Path, metavar="FILE", help="the expected failures")
    parser.add_argument("--update", action="store_true", help="rewrite that file to fit this run")
    parser.add_argument(
        "--only",
        action="append",
        metavar="NAME",
        help="a concern, suite, case or test, as in freezing/batch_norm; may be repeated",
    )
    parser.add_argument("--verbose", action="store_true", help="print every failure and skip")
    parser.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each response"
    )
    parser.add_argument("program", nargs="+", help="the command to test, after --")
    options = parser.parse_args(arguments)
    if options.update and options.failures is None:
        parser.error("--update needs --failures")
    return options


def _score(outcomes: failures.Outcomes) -> str:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for name, outcome in outcomes.items():
        column = {exam.Failure: "failed", exam.Skip: "skipped"}.get(type(outcome), "passed")
        counts[name.partition("/")[0]].update(["tests", column])
    total = counts["all"] = sum(counts.values(), collections.Counter())
    lines = [f"{'concern':16}" + "".join(f"{column:>9}" for column in _COLUMNS)]
    for concern, count in counts.items():
        lines.append(f"{concern:16}" + "".join(f"{count[column]:9}" for column in _COLUMNS))
    share = total["passed"] / total["tests"]
    return "\n".join([*lines, f"Score: {total['passed']} of {total['tests']} ({share:.1%})"])


def _take(tests: Sequence[exam.Test], options: argparse.Namespace) -> failures.Outcomes:
    testee = Testee(options.program, options.timeout)
    outcomes = {}
    try:
        for test in tests:
            outcomes[test.name] = outcome = exam.take(test, testee.ask)
            if options.verbose and isinstance(outcome, exam.Failure):
                print(f"failed {test.name}: {outcome.at}: {outcome.message}", flush=True)
            elif options.verbose and isinstance(outcome, exam.Skip):
                print(f"skipped {test.name}: {outcome.reason}", flush=True)
    finally:
        testee.stop()
    return outcomes


def _run(options: argparse.Namespace) -> int:
    is_new = options.failures is None or (options.update and not options.failures.exists())
    expected = {} if is_new else failures.read(options.failures)
    tests = {test.name: test for test in exam.tests()}
    chosen = dict.fromkeys(tests) if options.only is None else {}
    for prefix in options.only or []:
        names = [name for name in tests if f"{name}/".startswith(f"{prefix.rstrip('/')}/")]
        if not names:
            raise CorpusError(f"no test is called {prefix}")
        chosen |= dict.fromkeys(names)
    outcomes = _take([tests[name] for name in chosen], options)
    if options.update:
        expected = failures.updated(expected, outcomes, tests)
        failures.write(options.failures, expected)
    surprises = list(failures.surprises(expected, outcomes, tests))
    print(*surprises, _score(outcomes), sep="\n")
    if surprises and options.failures is not None:
        print(f"To mend {options.failures}, pass --update, and give each new entry a reason.")
    return 1 if surprises else 0


def main(arguments: Sequence[str]) -> int:
    try:
        return _run(_parse(arguments))
    except (CorpusError, OSError) as error:
        print(f"exchange: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
