"""Finds the conditions in C++ source, and makes each one switchable at run time."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

# Names the offset of the condition to switch off.
VARIABLE = "GRAFT_CONDITION_OFF"

_NOT_CODE = re.compile(r'//[^\n]*|R"\(.*?\)"|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)
_DECLINES = re.compile(
    r"\s*\{?\s*(break;|continue;|return\s*(;|\{\}|false|nullptr|std::nullopt|Refuse\(|Skip\("
    r"|absl::FailedPreconditionError\())"
)
_PRELUDE = f"""#include <cstdlib>
static bool IsSwitchedOff(int condition) {{
  static const int off = std::atoi(std::getenv("{VARIABLE}"));
  return condition == off;
}}
#line 1
"""


@dataclasses.dataclass(frozen=True)
class Condition:
    """An expression that is taken to be `neutral` while it is switched off."""

    path: Path
    line: int
    text: str
    start: int
    end: int
    neutral: bool

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


def find(path: Path) -> list[Condition]:
    """Each reason for an `if` to decline, and each term of a returned `&&` or `||`."""
    source = path.read_text(encoding="utf-8")
    code = _NOT_CODE.sub(lambda match: " " * len(match[0]), source)
    terms: list[tuple[int, int, bool]] = []
    for keyword in re.finditer(r"\bif \(", code):
        start, end = keyword.end(), _end_of_expression(code, keyword.end())
        declares = len(_split(code, start, end, " = ")) > 1
        if _DECLINES.match(code, end + 1) and not declares:
            terms += [(*span, False) for span in _split(code, start, end, "||")]
    for keyword in re.finditer(r"\breturn ", code):
        start, end = keyword.end(), _end_of_expression(code, keyword.end())
        if len(_split(code, start, end, "?")) > 1:
            continue
        for operator, neutral in (("||", False), ("&&", True)):
            spans = _split(code, start, end, operator)
            if len(spans) > 1:
                terms += [(*span, neutral) for span in spans]
                break
    return [
        Condition(
            path,
            source.count("\n", 0, end - len(source[start:end].lstrip())) + 1,
            " ".join(source[start:end].split()),
            start,
            end,
            neutral,
        )
        for start, end, neutral in sorted(terms)
    ]


def instrumented(path: Path, conditions: list[Condition]) -> str:
    """The source, in which VARIABLE switches off one of `conditions`, by its start."""
    insertions: list[tuple[int, str]] = []
    for each in conditions:
        test = "IsSwitchedOff({}) ||" if each.neutral else "!IsSwitchedOff({}) &&"
        insertions += [(each.start, f"({test.format(each.start)} ("), (each.end, "))")]
    source = path.read_text(encoding="utf-8")
    for offset, text in sorted(insertions, reverse=True):
        source = source[:offset] + text + source[offset:]
    return _PRELUDE + source


def _outside_brackets(code: str, start: int) -> Iterator[int]:
    """The offsets from `start` on, up to a closing bracket that has no opening one."""
    depth = 0
    for offset in range(start, len(code)):
        if depth == 0:
            yield offset
        depth += (code[offset] in "([{") - (code[offset] in ")]}")
        if depth < 0:
            return


def _end_of_expression(code: str, start: int) -> int:
    return next(offset for offset in _outside_brackets(code, start) if code[offset] in ";)")


def _split(code: str, start: int, end: int, operator: str) -> list[tuple[int, int]]:
    cuts = [at for at in _outside_brackets(code[:end], start) if code.startswith(operator, at)]
    return list(zip([start, *(at + len(operator) for at in cuts)], [*cuts, end], strict=True))
