"""What a comparison measured, and its file."""

import dataclasses
import json
import pathlib
import statistics

VERSION = 1
GRAFT = "graft"


@dataclasses.dataclass
class Entry:
    """One contender on one model at one precision."""

    first_result_seconds: float
    # For graft, what `optimize` or `quantize` took before that.
    preparation_seconds: float = 0
    # fp32 has the error relative to the largest output; the others the SQNR on held-out inputs.
    error: float | None = None
    sqnr_db: float | None = None
    peak_bytes: int = 0
    rounds: list[float] = dataclasses.field(default_factory=list)  # Each one's median seconds.

    @property
    def seconds(self) -> float:
        """The median time of a call."""
        return statistics.median(self.rounds)


@dataclasses.dataclass(frozen=True)
class Ratio:
    """The quartiles of a ratio of times, taken round by round."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, above: list[float], below: list[float]) -> "Ratio":
        """Divides each round's time in one list by that in the other."""
        ratios = [top / bottom for top, bottom in zip(above, below, strict=True)]
        return cls(*statistics.quantiles(ratios, method="inclusive"))

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f}–{self.high:.2f})"


@dataclasses.dataclass
class Race:
    """The contenders that ran one model at one precision, in alternation."""

    model: str
    batch: int
    precision: str
    flops: int
    entries: dict[str, Entry] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def speedup(self, peer: str) -> Ratio | None:
        """Returns graft's speed over the peer's, if both ran."""
        if GRAFT not in self.entries or peer not in self.entries:
            return None
        return Ratio.of(self.entries[peer].rounds, self.entries[GRAFT].rounds)

    def speedup_over_fastest(self, peers: tuple[str, ...]) -> float | None:
        """Returns the median of graft's speed over the fastest of those peers that ran."""
        return min((ratio.median for peer in peers if (ratio := self.speedup(peer))), default=None)


@dataclasses.dataclass
class Results:
    """A whole comparison."""

    processor: str
    threads: int
    peak_gflops: float
    versions: dict[str, str]
    races: list[Race] = dataclasses.field(default_factory=list)

    def save(self, path: pathlib.Path) -> None:
        """Writes JSON that `load` reads."""
        path.write_text(json.dumps({"version": VERSION} | dataclasses.asdict(self)) + "\n")

    @classmethod
    def load(cls, path: pathlib.Path) -> "Results":
        """Reads what `save` wrote."""
        fields = json.loads(path.read_text())
        if fields.pop("version", None) != VERSION:
            raise ValueError(f"{path} does not hold results of version {VERSION}")
        results = cls(**fields | {"races": [Race(**race) for race in fields["races"]]})
        for race, stored in zip(results.races, fields["races"], strict=True):
            race.entries = {name: Entry(**entry) for name, entry in stored["entries"].items()}
        return results
