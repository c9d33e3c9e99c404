"""The tables of docs/ledger.md, made from the concerns' ledgers and cases."""

import collections

from tools.regen_goldens import schema

PATH = schema.ROOT / "docs" / "ledger.md"

_INTRODUCTION = """\
# The ledger

How graft stands to each of the PyTorch tests that it reproduces, and every case of the
[corpus](conformance.md) in which PyTorch's own pass is wrong or does less.
`tools/regen_goldens` writes this page from each concern's `ledger.textproto` and cases.

| Status | Meaning |
|---|---|
| exact | The original's assertions hold as they are written. |
| adapted | The same property holds, in graft's form. |
| divergent | The original asserts a wrong result. |
"""


def render() -> str:
    totals: collections.Counter[str] = collections.Counter()
    tests, divergences = [], []
    for concern in schema.concerns():
        cases = schema.read_cases(concern)
        for name, case in cases.items():
            for reason in dict.fromkeys(each.reason for each in case.divergence):
                divergences.append(_row(f"`{name}`", reason))
        path = schema.CORPUS / concern / "ledger.textproto"
        for row in schema.read_text_proto(concern, "Ledger", path).row if path.exists() else []:
            status = row.Status.Name(row.status).lower()
            totals[status] += 1
            own = [case for case in cases.values() if case.original == row.test]
            runs = sum(len(schema.variants(concern, case)) for case in own)
            tests.append(_row(f"`{row.test}`", concern, str(runs), status, row.reason))
    summary = ", ".join(f"{count} {status}" for status, count in totals.most_common())
    return "\n".join(
        [
            _INTRODUCTION,
            "## Where graft differs from PyTorch\n",
            "| Case | Difference |\n|---|---|",
            *divergences,
            "\n## The original tests\n",
            f"Of {totals.total()} tests: {summary}. A run is one case at one point of its grid.\n",
            "| Test | Concern | Runs | Status | Reason |\n|---|---|---|---|---|",
            *tests,
            "",
        ]
    )


def _row(*cells: str) -> str:
    escaped = (" ".join(cell.split()).replace("|", "\\|").replace("<", "&lt;") for cell in cells)
    return f"| {' | '.join(escaped)} |"
