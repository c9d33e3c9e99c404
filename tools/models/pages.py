"""Tables in the docs that scripts keep up to date."""

import pathlib
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def replace_generated(page: pathlib.Path, text: str) -> None:
    """Puts `text` between the page's two markers."""
    begin, end = "<!-- generated: begin -->\n", "<!-- generated: end -->"
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} lacks the markers of its generated part")
    page.write_text(f"{before}{begin}{text}\n{end}{after}")
