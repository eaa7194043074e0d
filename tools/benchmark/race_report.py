"""The table and the chart of a race."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

PEERS = {
    "eager": "Eager",
    "compiled": "Compiled",
    "fbgemm": "FBGEMM",
    "xla": "XLA",
    "ort": "ORT",
    "onednn": "oneDNN",
    "iree": "IREE",
    "paddle": "Paddle",
}
PACKAGES = ("torch", "fbgemm-gpu-cpu", "jax", "onnxruntime", "iree-base-compiler", "paddlepaddle")


@dataclass
class Result:
    row: str
    isa: str
    threads: int
    # Of Sluice, the bare loop and each peer that ran.
    seconds: dict[str, float]
    # Why a peer that has a form of the job did not run.
    absent: dict[str, str]

    @property
    def heat(self) -> str:
        return f"{self.isa}, {self.threads} thread{'s' * (self.threads > 1)}"

    @property
    def best_peer(self) -> str:
        return min(PEERS.keys() & self.seconds, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.best_peer] / self.seconds["sluice"]

    def time_of(self, name: str) -> str:
        if name not in self.seconds:
            return self.absent.get(name, "")
        micros = 1e6 * self.seconds[name]
        return f"{micros:.{int(micros < 100)}f}"

    def share_of_bare(self) -> str:
        bare = self.seconds.get("bare")
        return f"{bare / self.seconds['sluice']:.0%}" if bare else ""

    def describe(self) -> str:
        peer = f"{PEERS[self.best_peer]} {self.time_of(self.best_peer)} µs"
        return (
            f"{self.heat}: {self.row} {self.time_of('sluice')} µs, {peer}, ratio {self.ratio:.2f}"
        )


def by_heat(results: Iterable[Result]) -> dict[str, list[Result]]:
    heats: dict[str, list[Result]] = {}
    for result in results:
        heats.setdefault(result.heat, []).append(result)
    return heats


def format_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *lines))


def format_summary(heats: dict[str, list[Result]], targets: Mapping[str, float | None]) -> str:
    lines = []
    for heat, results in heats.items():
        ratios = [each.ratio for each in results]
        aimed = [(each.ratio, target) for each in results if (target := targets[each.row])]
        figures = (statistics.geometric_mean(ratios), statistics.median(ratios), min(ratios))
        met = sum(ratio >= 0.95 * target for ratio, target in aimed)
        lines.append([heat, *(f"{each:.2f}" for each in figures), f"{met} of {len(aimed)}"])
    return format_table(["Heat", "Geometric mean", "Median", "Lowest", "Targets met"], lines)


def format_ratios(heats: dict[str, list[Result]], targets: Mapping[str, float | None]) -> str:
    lines = [
        [row, f"{target:g}" if target else "", *(f"{each.ratio:.2f}" for each in results)]
        for (row, target), *results in zip(targets.items(), *heats.values(), strict=True)
    ]
    return format_table(["Workload", "Target", *heats], lines)


def format_times(results: Sequence[Result]) -> str:
    lines = [[x.row, *map(x.time_of, ("sluice", *PEERS)), x.share_of_bare()] for x in results]
    return format_table(["Workload", "Sluice", *PEERS.values(), "Of bare loop"], lines)


def format_report(cpu: str, results: Sequence[Result], targets: Mapping[str, float | None]) -> str:
    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    heats = by_heat(results)
    parts = [f"{cpu}; {versions}\n", format_summary(heats, targets), format_ratios(heats, targets)]
    parts += [f"Times in µs, {heat}:\n\n{format_times(each)}" for heat, each in heats.items()]
    return "\n".join(parts)


def draw_chart(cpu: str, results: Sequence[Result], path: Path) -> None:
    """Bars for the first heat, and a mark for each of the others."""
    from matplotlib import figure, rc_context

    (first_heat, first), *others = by_heat(results).items()
    ordered = sorted(first, key=lambda each: each.ratio)
    labels = {each.row: f"{each.row} ({PEERS[each.best_peer]})" for each in ordered}
    chart = figure.Figure(figsize=(8, 1.5 + 0.2 * len(ordered)), layout="constrained")
    axes = chart.add_subplot(xscale="log", xlabel="The best peer's time over Sluice's")
    widths = [each.ratio - 1 for each in ordered]
    axes.barh(list(labels.values()), widths, left=1, color="#9ecae1", label=first_heat)
    for (heat, more), marker in zip(others, "o|x+" * len(others), strict=False):
        places = [labels[each.row] for each in more]
        axes.plot([each.ratio for each in more], places, marker, markersize=4, label=heat)
    ticks = (0.5, 1, 1.5, 2, 3, 5, 10, 20)
    axes.set_xticks(ticks, [f"{each:g}" for each in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.set_title(cpu)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "sluice"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})
