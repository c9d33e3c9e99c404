"""Records the corpus's golden files from PyTorch. Nothing of graft's takes part."""

import argparse
import dataclasses
import functools
import gc
import os
import sys
import textwrap
import traceback
import warnings
from pathlib import Path

import torch

from tools.regen_goldens import forks, goldens, ledger_page, schema
from tools.regen_goldens.schema import CaseName, CorpusError
from tools.regen_goldens.trial import RecordingError

_SHOWN_DIFFERENCES = 10


@dataclasses.dataclass(frozen=True)
class Outcome:
    subject: str
    differences: list[str]
    error: str = ""


def main() -> int:
    arguments = _parse_arguments()
    try:
        names = _select(arguments.cases)
        if arguments.show or arguments.extract:
            _read_out(names, arguments.extract)
            return 0
        outcomes = _record_all(names, arguments.check, arguments.jobs)
        outcomes += _tidy_up(arguments.cases, arguments.check)
    except CorpusError as error:
        print(f"regen_goldens: {error}", file=sys.stderr)
        return 2
    return _report(outcomes, len(names), arguments.check)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="regen_goldens",
        description=__doc__,
        epilog="example: tools/bazel run //tools/regen_goldens -- --check freezing/batch_norm",
    )
    parser.add_argument("cases", nargs="*", metavar="CONCERN[/SUITE[/CASE]]", help="default: all")
    parser.add_argument(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases to record at a time"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="change nothing; fail on a difference")
    mode.add_argument("--show", action="store_true", help="print what the golden files hold")
    mode.add_argument("--extract", type=Path, metavar="DIR", help="write their models below DIR")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    return arguments


def _select(selectors: list[str]) -> list[CaseName]:
    concerns = schema.concerns()
    selected: dict[CaseName, None] = {}
    for selector in selectors or concerns:
        concern = selector.partition("/")[0]
        cases = schema.read_cases(concern) if concern in concerns else {}
        found = [name for name in cases if f"{name}/".startswith(f"{selector.rstrip('/')}/")]
        if not found:
            raise CorpusError(f"no case is called {selector}; concerns: {', '.join(concerns)}")
        selected |= dict.fromkeys(found)
    return list(selected)


def _read_out(names: list[CaseName], folder: Path | None) -> None:
    for name in names:
        golden = goldens.read(name)
        if golden is None:
            raise CorpusError(f"the golden file of {name} is missing or damaged; record it")
        if folder is not None:
            print(*goldens.extract(name, golden, folder), sep="\n")
            continue
        for label, value in goldens.observations(golden).items():
            shown = f"a file of {len(value)} bytes" if isinstance(value, bytes) else repr(value)
            print(f"{name} {label}: {shown}")


def _record_all(names: list[CaseName], check: bool, jobs: int) -> list[Outcome]:
    """Each case gets a fork of this process, so that none depends on those before it."""
    warnings.simplefilter("ignore")
    _keep_builtins_alive()
    # The first export imports most of PyTorch's compiler, which the forks then share.
    torch.export.export(torch.nn.Linear(1, 1), (torch.ones(1),)).module()
    gc.freeze()
    outcomes: dict[CaseName, Outcome] = {}
    for name, outcome in forks.run_each(functools.partial(_record_one, check=check), names, jobs):
        outcomes[name] = outcome or Outcome(str(name), [], "PyTorch ended the process")
        if sys.stderr.isatty():
            progress = f"{len(outcomes)} of {len(names)} cases"
            print(progress, end="\r" if len(outcomes) < len(names) else "\n", file=sys.stderr)
    return [outcomes[name] for name in names]


def _keep_builtins_alive() -> None:
    """TorchScript knows its builtins by address, and PyTorch frees some of them.

    A list that came to lie at such an address would be taken for a builtin, now and then.
    """
    register, kept = torch.jit._builtins._register_builtin, []

    def register_and_keep(function: object, name: str) -> None:
        kept.append(function)
        register(function, name)

    torch.jit._builtins._register_builtin = register_and_keep


def _record_one(name: CaseName, check: bool) -> Outcome:
    try:
        fresh = goldens.record(name)
    except (RecordingError, CorpusError) as error:
        return Outcome(str(name), [], str(error))
    except Exception:
        return Outcome(str(name), [], traceback.format_exc(limit=-4))
    stored = goldens.read(name)
    if stored is None:
        differences = ["the golden file is missing or damaged"]
    else:
        differences = list(goldens.differences(stored, fresh))
    # A file that differs only by rounding stays, whichever processor recorded it.
    if differences and not check:
        goldens.write(name, fresh)
    return Outcome(str(name), differences)


def _tidy_up(selectors: list[str], check: bool) -> list[Outcome]:
    """Finds the goldens of cases that are gone and, after a full run, updates the ledger's page."""
    outcomes = []
    for concern in sorted({each.partition("/")[0] for each in selectors}) or schema.concerns():
        wanted = {name.golden for name in schema.read_cases(concern)}
        for path in sorted(set((schema.CORPUS / concern).glob("goldens/*/*.binpb.gz")) - wanted):
            outcomes.append(Outcome(str(path.relative_to(schema.ROOT)), ["it has no case"]))
            if not check:
                path.unlink()
    if not selectors:
        page, path = ledger_page.render(), ledger_page.PATH
        if not path.exists() or path.read_text("utf-8") != page:
            outcomes.append(Outcome(str(path.relative_to(schema.ROOT)), ["it is out of date"]))
            if not check:
                path.write_text(page, "utf-8")
    return outcomes


def _report(outcomes: list[Outcome], cases: int, check: bool) -> int:
    failed = [outcome for outcome in outcomes if outcome.error]
    changed = [outcome for outcome in outcomes if outcome.differences]
    for outcome in changed:
        if not check:
            print(f"changed {outcome.subject}")
            continue
        lines = outcome.differences[:_SHOWN_DIFFERENCES]
        if hidden := len(outcome.differences) - len(lines):
            lines.append(f"and {hidden} more")
        print(f"{outcome.subject} differs (stored against recorded now):")
        print(textwrap.indent("\n".join(lines), "  "))
    for outcome in failed:
        print(f"{outcome.subject} cannot be recorded:\n{textwrap.indent(outcome.error, '  ')}")
    verb = "stale" if check else "changed"
    print(f"Of {cases} cases, {len(failed)} cannot be recorded. Files {verb}: {len(changed)}.")
    if check and changed:
        print("If the change is meant, run: tools/bazel run //tools/regen_goldens")
    return 1 if failed or (check and changed) else 0
