"""Switches off each legality condition of freezing in turn, and sees that a test then fails.

    tools/python -m tools.conditions.switch_off --list
    tools/python -m tools.conditions.switch_off freezing/ranks.cc freezing/passes/rules.cc:52

It edits no source. A copy of each file is compiled with a switch on every condition, and
linked into copies of the tests, with Bazel's own commands. The exit status is 1 if the
tests pass without some condition.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.conditions import finding

_ROOT = Path(__file__).resolve().parents[2]
_SOURCES = ("freezing/*.cc", "freezing/passes/*.cc", "freezing/module/*.cc")
_TESTS = (
    "//freezing/module:module_test",
    "//conformance/module_freezing:module_freezing_test",
    "//conformance/freezing:freezing_test",
)
# Without its condition, a loop may never end.
_TIMEOUT_SECONDS = 900


@dataclasses.dataclass
class Build:
    """How Bazel makes the tests. Its commands run in `root`."""

    root: Path
    compiles: dict[str, list[str]]  # By source file.
    links: dict[str, list[str]]  # By test binary.


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("places", nargs="*", metavar="FILE[:LINE]", help="default: all")
    parser.add_argument("--list", action="store_true", help="only print the conditions")
    arguments = parser.parse_args()
    os.chdir(_ROOT)
    try:
        conditions = _select(arguments.places)
    except LookupError as error:
        parser.error(str(error))
    if arguments.list:
        print(*conditions, sep="\n")
        return 0

    untested = 0
    try:
        build = _build()
        for path in dict.fromkeys(each.path for each in conditions):
            own = [each for each in conditions if each.path == path]
            for condition, failure in _switch_off(own, build):
                untested += failure is None
                print(f"{condition}\n    {failure or 'NO TEST FAILS'}", flush=True)
    except (subprocess.CalledProcessError, RuntimeError) as error:
        print(f"switch_off: {error}", file=sys.stderr)
        return 2
    print(f"{len(conditions) - untested} of {len(conditions)} conditions have a test")
    return 1 if untested else 0


def _select(places: list[str]) -> list[finding.Condition]:
    paths = sorted(path for pattern in _SOURCES for path in Path().glob(pattern))
    found = [
        condition
        for path in paths
        if not path.stem.endswith(("_test", "_timer"))
        for condition in finding.find(path)
    ]
    chosen = []
    for place in places:
        here = [each for each in found if place in (str(each.path), f"{each.path}:{each.line}")]
        if not here:
            raise LookupError(f"there is no condition at {place}; --list shows them")
        chosen += here
    return list(dict.fromkeys(chosen)) or found


def _bazel(*arguments: str) -> str:
    command = ["tools/bazel", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _build() -> Build:
    _bazel("build", *_TESTS)
    query = f'mnemonic("CppCompile|CppLink", deps(set({" ".join(_TESTS)})))'
    graph = json.loads(_bazel("aquery", "--output=jsonproto", "--include_artifacts=false", query))
    build = Build(Path(_bazel("info", "execution_root").strip()), {}, {})
    binaries = [test.lstrip("/").replace(":", "/") for test in _TESTS]
    for action in graph["actions"]:
        command = action["arguments"]
        if "-c" in command:
            build.compiles[_after("-c", command)] = command
        elif "-o" in command and _after("-o", command).endswith(tuple(binaries)):
            build.links[_after("-o", command)] = command
    return build


def _after(flag: str, command: list[str]) -> str:
    return command[command.index(flag) + 1]


def _switch_off(
    conditions: list[finding.Condition], build: Build
) -> Iterator[tuple[finding.Condition, str | None]]:
    """Each of one file's conditions, with a test that fails without it."""
    with tempfile.TemporaryDirectory() as folder:
        tests = _instrumented_tests(conditions, build, Path(folder))
        if failure := _first_failure(tests, condition=-1):
            raise RuntimeError(f"{failure}, with every condition on")
        for condition in conditions:
            yield condition, _first_failure(tests, condition.start)


def _instrumented_tests(
    conditions: list[finding.Condition], build: Build, folder: Path
) -> dict[Path, Path]:
    """The tests that have the file in them, each with the folder that it runs in."""

    def run(command: list[str], replacements: dict[str, Path]) -> None:
        edited = [str(replacements.get(word, word)) for word in command]
        subprocess.run(edited, check=True, cwd=build.root)

    path = conditions[0].path
    source, compiled = folder / path.name, folder / "instrumented.o"
    source.write_text(finding.instrumented(path, conditions), encoding="utf-8")
    command = build.compiles[str(path)]
    original = _after("-o", command)
    outputs = {original: compiled, _after("-MF", command): folder / "instrumented.d"}
    run(command, {str(path): source, **outputs})
    tests = {}
    for binary, link in sorted(build.links.items(), reverse=True):
        if original in link:
            test = folder / Path(binary).name
            run(link, {original: compiled, binary: test})
            tests[test] = build.root / f"{binary}.runfiles" / "graft"
    return tests


def _first_failure(tests: dict[Path, Path], condition: int) -> str | None:
    for test, runfiles in tests.items():
        environment = {finding.VARIABLE: str(condition), "TEST_TMPDIR": str(test.parent)}
        try:
            result = subprocess.run(
                [test, "--gtest_fail_fast"],
                check=False,
                cwd=runfiles,
                env=os.environ | environment,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"{test.name} does not end"
        if result.returncode != 0:
            lines = result.stdout.splitlines()
            runs = [line.split()[-1] for line in lines if line.startswith("[ RUN ")]
            failed = [line.split()[3] for line in lines if line.startswith("[  FAILED  ]")]
            return f"{test.name} fails in {(failed or runs[-1:] or ['its start-up'])[0]}"
    return None


if __name__ == "__main__":
    sys.exit(main())
