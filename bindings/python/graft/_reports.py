"""What a job found. A report's fields are those of the command's `--json`."""

import html
import json
import pathlib
from typing import TYPE_CHECKING, Any, Self

from graft import _arguments
from graft._errors import InvalidArgumentError, in_python_terms, warn
from graft._library import native

if TYPE_CHECKING:
    from graft._native import Outcome


class Record(dict[str, Any]):
    """A dict whose keys are attributes too: `layer.name` is `layer["name"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no field {name!r}, only {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Report:
    """A job's findings. It prints as the command's text, and shows in a notebook."""

    def __init__(self, fields: dict[str, Any], text: str = "", page: str = "") -> None:
        self._fields, self._text, self._page = fields, text, page
        vars(self).update(fields)

    @classmethod
    def _of_job(cls, outcome: "Outcome") -> Self:
        for warning in outcome["warnings"]:
            warn(warning)
        fields = json.loads(outcome["json"], object_hook=Record)
        return cls(fields, in_python_terms(outcome["text"]), outcome["html"])

    def to_dict(self) -> dict[str, Any]:
        """Returns a copy of the fields, as plain JSON values."""
        fields: dict[str, Any] = json.loads(json.dumps(self._fields))
        return fields

    def to_html(self) -> str:
        """Returns one page that loads nothing else."""
        return self._page or f'<!doctype html><meta charset="utf-8">{self._preformatted()}'

    def save_html(self, path: _arguments.Path) -> None:
        """Writes that page."""
        pathlib.Path(path).write_text(self.to_html(), encoding="utf-8")

    def __repr__(self) -> str:
        return self._text.rstrip("\n") or json.dumps(self._fields, indent=2)

    def _preformatted(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _repr_html_(self) -> str:
        if not self._page:
            return self._preformatted()
        # A frame keeps the page's style and script apart from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self._page)}" '
            'style="width: 100%; height: 40em; border: 0; resize: vertical"></iframe>'
        )


class Refusal(Record):
    """A place where a rule found its shape, and left it alone."""

    rule: str
    layer: str
    reason: str


class OptimizeReport(Report):
    """What `optimize` or `freeze` did. `max_abs_error` is None if nothing was checked."""

    rules: dict[str, int]
    declined: list[Refusal]
    switched: dict[str, int]
    dropped: list[str]
    max_abs_error: float | None


class ModeReport(Report):
    """What a switch of mode did. The code of the `assumed` layers may fix their mode."""

    switched: dict[str, int]
    assumed: list[str]


class RewriteReport(Report):
    """What `rewrite` did. `max_abs_error` is None if nothing was compared."""

    replaced: int
    rules: dict[str, int]
    refusals: list[Refusal]
    max_abs_error: float | None


class QuantizeReport(Report):
    """What `quantize` did. `recipe` is text that gives the same model again."""

    quantized: list[str]
    kept_float: list[str]
    layers: list[Record]
    calibration_calls: int
    output_sqnr_db: float | None
    recipe: str
    # With a budget.
    metric: str
    reached: float
    search: Record


class QatReport(Report):
    """What `qat.prepare` or `qat.convert` did."""

    quantized: list[str]
    kept_float: list[str]
    output_sqnr_db: float | None


class LayerComparison(Record):
    """One layer's error: of its weight, that it adds itself, and that has built up by it."""

    name: str
    operators: list[str]
    precision: str
    weight_sqnr_db: float | None
    local_sqnr_db: float | None
    cumulative_sqnr_db: float | None
    clipped_share: float | None
    cause: str | None


class Comparison(Report):
    """Where one model departs from another. `layers` has the worst first."""

    calls: int
    output_sqnr_db: float | None
    top1_agreement: float | None
    outputs: list[Record]
    layers: list[LayerComparison]
    unmatched: list[Record]
    keep_float: list[str]
    # With a metric.
    metric: str
    reached: float


class Plan(Report):
    """The steps of one call. `libtorch_share` is of a profile's time, and else None."""

    steps: list[Record]
    libtorch_share: float | None
    _trace: bytes | None

    @classmethod
    def _of(cls, plan: native.Plan, timed: bool) -> Self:
        share = plan.libtorch_share() if timed else None
        fields = {"steps": [Record(step) for step in plan.steps()], "libtorch_share": share}
        report = cls(fields, plan.text(timed))
        report._trace = plan.trace() if timed else None
        return report

    def save_trace(self, path: _arguments.Path) -> None:
        """Writes a profile's last call as a timeline for Perfetto, with a track for each thread."""
        if self._trace is None:
            raise InvalidArgumentError("only the plan that profile() returns has a timeline")
        pathlib.Path(path).write_bytes(self._trace)
