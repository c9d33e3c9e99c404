"""Prints the table of compare.py's results, or writes it and the plot into the docs."""

import argparse
import itertools
import pathlib
import statistics
from collections.abc import Callable

from tools.benchmarks.results import GRAFT, Entry, Race, Results
from tools.models import files, pages

PEERS = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "compile": "torch.compile",
    "optimize_for_inference": "optimize_for_inference",
    "freeze": "jit.freeze",
    "eager": "eager",
}
PRECISIONS = ("fp32", "bf16", "int8")
RIVALS = ("onnxruntime", "openvino")
_STOCK = ("optimize_for_inference", "freeze", "eager")
_PAGE = files.ROOT / "docs/performance.md"
_NONE = "–"


def usual_peers(export: files.Export) -> list[str]:
    """Returns the peers of the published table, which has stock PyTorch only for the ResNets."""
    return [*RIVALS, *(_STOCK if export.batch == 1 and export.model.startswith("resnet") else ())]


def _label(race: Race) -> str:
    return f"{race.model}{f' ×{race.batch}' if race.batch > 1 else ''}, {race.precision}"


def progress(race: Race) -> str:
    """Returns one line about a race."""
    times = [f"{name} {1e3 * entry.seconds:.1f} ms" for name, entry in race.entries.items()]
    failures = [f"{name} FAILED: {cause}" for name, cause in race.failures.items()]
    return f"{_label(race)}: {', '.join(times + failures)}"


def _each(race: Race, names: tuple[str, ...], show: Callable[[Entry], str]) -> str:
    return " / ".join(show(race.entries[name]) if name in race.entries else _NONE for name in names)


def _speed_row(race: Race, peers: list[str]) -> list[str]:
    def speedup(peer: str) -> str:
        return "failed" if peer in race.failures else str(race.speedup(peer) or _NONE)

    milliseconds = _each(race, (GRAFT,), lambda entry: f"{1e3 * entry.seconds:.1f}")
    return [_label(race), milliseconds, *map(speedup, peers)]


def _cost_row(results: Results, race: Race) -> list[str]:
    def share(entry: Entry) -> str:
        return f"{race.flops / entry.seconds / 1e9 / results.peak_gflops:.0%}"

    def first_result(entry: Entry) -> str:
        alone = f"{entry.first_result_seconds:.2f}"
        # Quantizing is left out, as it is for the peers.
        if race.precision != "fp32" or not entry.preparation_seconds:
            return alone
        return f"{alone} ({entry.first_result_seconds + entry.preparation_seconds:.2f})"

    def accuracy(entry: Entry) -> str:
        return f"{entry.error:.0e}" if entry.sqnr_db is None else f"{entry.sqnr_db:.1f} dB"

    pair = (GRAFT, "openvino" if race.precision == "bf16" else "onnxruntime")
    return [
        _label(race),
        _each(race, pair, accuracy),
        _each(race, pair, lambda entry: f"{entry.peak_bytes / 2**20:.0f}"),
        _each(race, (*pair, "compile") if "compile" in race.entries else pair, first_result),
        _each(race, pair, share) if race.precision == "fp32" else _NONE,
    ]


def _means(results: Results) -> str:
    rows = []
    for (precision, batch), group in itertools.groupby(
        _in_order(results), lambda race: (race.precision, race.batch)
    ):
        ratios = [ratio for race in group if (ratio := race.speedup_over_fastest(RIVALS))]
        if ratios:
            mean, least = statistics.geometric_mean(ratios), min(ratios)
            rows.append([precision, str(batch), str(len(ratios)), f"{mean:.2f}×", f"{least:.2f}×"])
    header = ["Precision", "Batch", "Models", "Speed over the faster peer: geometric mean", "Least"]
    return pages.table(header, rows)


def _int8_summary(results: Results) -> list[str]:
    ours = {(race.model, race.batch, race.precision): race.entries for race in results.races}
    gains, shares = [], []
    for (model, batch, precision), entries in ours.items():
        if precision != "int8" or GRAFT not in entries:
            continue
        if floats := ours.get((model, batch, "fp32"), {}).get(GRAFT):
            gains.append(floats.seconds / entries[GRAFT].seconds)
        if peer := entries.get("onnxruntime"):
            shares.append(entries[GRAFT].peak_bytes / peer.peak_bytes)
    lines = []
    if gains:
        lines.append(f"- int8 is {min(gains):.1f} to {max(gains):.1f} times as fast as fp32.")
    if shares:
        lines.append(f"- int8 takes at most {max(shares):.2f} times ONNX Runtime's memory.")
    return lines


def _summary(results: Results) -> list[str]:
    lines = _int8_summary(results)
    for race in results.races:
        stock = [over.median for peer in _STOCK if (over := race.speedup(peer))]
        if len(stock) == len(_STOCK):
            lines.append(
                f"- {_label(race)}, over the fastest of eager, `jit.freeze` and"
                f" `optimize_for_inference`: {min(stock):.2f}×."
            )
        lines += [f"- {_label(race)}: {name} failed: {why}" for name, why in race.failures.items()]
    return lines


def _peers_in(results: Results, among: list[str]) -> list[str]:
    ran = {name for race in results.races for name in (*race.entries, *race.failures)}
    return [peer for peer in among if peer in ran]


def _in_order(results: Results) -> list[Race]:
    return sorted(results.races, key=lambda race: (PRECISIONS.index(race.precision), race.batch))


def markdown(results: Results) -> str:
    """Returns the machine, the means and the tables."""
    peers = _peers_in(results, [peer for peer in PEERS if peer not in ("freeze", "eager")])
    header = ["Model", "graft, ms", *(f"Speed over {PEERS[peer]}" for peer in peers)]
    costs = ["Model", "Error or SQNR", "Memory, MiB", "First result, s", "Share of peak"]
    races = _in_order(results)
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    return "\n\n".join(
        [
            f"{results.processor}, {results.threads} threads, FMA peak"
            f" {results.peak_gflops:.0f} GFLOP/s; {versions}.",
            _means(results),
            "\n".join(_summary(results)),
            pages.table(header, [_speed_row(race, peers) for race in races]),
            "Each cell below has graft's figure and then ONNX Runtime's, or for bf16, OpenVINO's."
            + " A third is `torch.compile`'s." * ("compile" in peers),
            pages.table(costs, [_cost_row(results, race) for race in races]),
        ]
    )


def plot(results: Results, path: pathlib.Path) -> None:
    """Draws graft's speed over each peer's at batch 1, with the quartiles."""
    import matplotlib
    from matplotlib.figure import Figure

    races = [race for race in _in_order(results) if race.batch == 1]
    peers = _peers_in(results, list(PEERS)[:4])
    figure = Figure(figsize=(8, 1.2 + 0.36 * len(races)), layout="constrained")
    axes = figure.subplots()
    for index, (peer, marker) in enumerate(zip(peers, "os^D", strict=False)):
        found = [(row, ratio) for row, race in enumerate(races) if (ratio := race.speedup(peer))]
        axes.errorbar(
            [ratio.median for _, ratio in found],
            [row + 0.17 * (index - (len(peers) - 1) / 2) for row, _ in found],
            xerr=[
                [ratio.median - ratio.low for _, ratio in found],
                [ratio.high - ratio.median for _, ratio in found],
            ],
            fmt=marker,
            markersize=4,
            label=PEERS[peer],
        )
    for row in range(0, len(races), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(races)), [_label(race) for race in races])
    axes.set_ylim(len(races) - 0.5, -0.5)
    axes.set_xlabel("graft's speed over the peer's (right of the line, graft is faster)")
    axes.xaxis.set_major_formatter("{x:g}×")
    figure.legend(loc="outside upper center", ncols=len(peers), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "graft"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def publish(results: Results) -> None:
    """Rewrites the generated part of docs/performance.md, and its plot."""
    image = _PAGE.with_suffix(".svg")
    plot(results, image)
    pages.replace_generated(_PAGE, f"{markdown(results)}\n\n![Speed over each peer]({image.name})")


def main() -> None:
    """Reports the results in some files; a race in a later one replaces the same race."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=pathlib.Path, help="from compare.py --results")
    parser.add_argument("--publish", action="store_true", help="write docs/performance.md")
    options = parser.parse_args()
    parts = [Results.load(path) for path in options.results]
    results = parts[0]
    results.races = list({_label(race): race for part in parts for race in part.races}.values())
    print(markdown(results))
    if options.publish:
        publish(results)


if __name__ == "__main__":
    main()
