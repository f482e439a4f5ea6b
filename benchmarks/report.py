"""Turn the JSON results of speed.py and sweep.py into Markdown and a plot."""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

from runner import Report
from solvers import SOLVERS
from workloads import TABLE

DEDICATED_PEERS = ("adelie", "sklearn", "spams")


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def failures(report: Report) -> list[str]:
    return report["failures"] + report.get("equal_error", {}).get("failures", [])


def is_valid(report: Report) -> bool:
    """Whether it has a ratio, from runs that passed every check."""
    return "ratio" in report and not report["failures"]


def is_bound(report: Report) -> bool:
    """Whether the peer was stopped, so that the true ratio is higher."""
    return bool(report.get("peer", {}).get("stopped"))


def _figure(value: float, bound: bool = False) -> str:
    return ("more than " if bound else "") + f"{float(f'{value:.3g}'):g}"


def _seconds(side: Report | None) -> str:
    return _figure(side["seconds"], side.get("stopped", False)) if side else ""


def _ratio(report: Report) -> str:
    return _figure(report["ratio"], is_bound(report)) + "x" if "ratio" in report else ""


def _ratio_cell(report: Report) -> str:
    if report.get("failures"):
        return "failed"
    return f"**{_ratio(report)}**" if report.get("ratio", 1) < 1 else _ratio(report)


def _peer(report: Report) -> str:
    return SOLVERS[report["peer"]["solver"]].label if "peer" in report else ""


def _mean(reports: Sequence[Report]) -> str:
    mean = geometric_mean(report["ratio"] for report in reports)
    return _figure(mean, any(map(is_bound, reports))) + "x"


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def outcome(report: Report) -> str:
    """One comparison, on one line."""
    parts = [_ratio(report)]
    if "ours" in report:
        parts.append(f"tenreg {_seconds(report['ours'])} s")
    if peer := report.get("peer"):
        mode = f" ({peer['mode']}, tol {peer['tol']:g})" if "mode" in peer else ""
        parts.append(f"{_peer(report)}{mode} {_seconds(peer)} s")
    if ratio := _ratio(report.get("equal_error", {})):
        parts.append(f"{ratio} at equal error")
    parts += [f"FAILED: {failure}" for failure in failures(report)]
    return ", ".join(filter(None, parts))


def _by_row(reports: Sequence[Report]) -> dict[str, dict[int, Report]]:
    """Each row's reports by thread count. A later report replaces an earlier one."""
    rows: dict[str, dict[int, Report]] = {}
    for report in reports:
        rows.setdefault(report["row"], {})[report["threads"]] = report
    return rows


def speed_table(reports: Sequence[Report]) -> str:
    """A line for each row, with seconds on the fewest threads, then the geometric means."""
    rows = _by_row(reports)
    counts = sorted({report["threads"] for report in reports})
    columns = {
        _threads(count): {name: runs.get(count, {}) for name, runs in rows.items()}
        for count in counts
    }
    equal = {r["row"]: r["equal_error"] for r in reports if "equal_error" in r}
    columns |= {"At equal error": equal} if equal else {}
    lines = []
    for name, runs in rows.items():
        first = runs[min(runs)]
        times = [_seconds(first.get("ours")), _peer(first), _seconds(first.get("peer"))]
        ratios = [_ratio_cell(column.get(name, {})) for column in columns.values()]
        lines.append([f"`{name}`", *times, *ratios, f"{first['goal']:.2g}x"])
    text = [markdown(["Workload", "tenreg (s)", "Peer", "Peer (s)", *columns, "Goal"], lines), ""]
    dedicated = [name for name, row in TABLE.items() if row.peer in DEDICATED_PEERS]
    for title, column in columns.items():
        if counted := [column[name] for name in dedicated if is_valid(column.get(name, {}))]:
            text.append(
                f"- {title}: geometric mean {_mean(counted)}, over {len(counted)} of the "
                f"{len(dedicated)} rows with a dedicated peer."
            )
    for name, runs in rows.items():
        for count, report in runs.items():
            text += [f"- `{name}`, {_threads(count)}: {why}." for why in failures(report)]
    return "\n".join(text).rstrip()


def sweep_table(reports: Sequence[Report], worst: int | None = None) -> str:
    """The cases, failures first and then from the worst ratio up, and the geometric mean."""
    ranked = sorted(reports, key=lambda report: report["ratio"] if is_valid(report) else 0)
    lines = [
        [
            f"`{report['case']}`",
            report["problem"],
            _seconds(report.get("ours")),
            _peer(report),
            _seconds(report.get("peer")),
            "; ".join(report["failures"]) or _ratio_cell(report),
        ]
        for report in ranked[:worst]
    ]
    text = markdown(["Case", "Problem", "tenreg (s)", "Peer", "Peer (s)", "Ratio"], lines)
    if counted := list(filter(is_valid, reports)):
        text += (
            f"\n\nGeometric mean of {len(counted)} cases: {_mean(counted)}. tenreg is slower in "
            f"{sum(report['ratio'] < 1 for report in counted)}, and the peer was stopped in "
            f"{sum(map(is_bound, counted))}."
        )
    return text


def plot(speed: Sequence[Report], sweep: Sequence[Report], file: Path) -> None:
    """Ratios on a log axis: each row's, and each case's against its seconds."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    win, loss = "#1f6fb2", "#c9372c"
    rows, sweep = _by_row(speed), list(filter(is_valid, sweep))
    counts = sorted({report["threads"] for report in speed})
    panels = bool(rows) + bool(sweep)
    figure = Figure((6 * panels, max(4, 1.5 + 0.27 * len(rows))), layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]

    def mark(ax, report, height, filled=True, marker="o"):
        if is_valid(report):
            colour = loss if report["ratio"] < 1 else win
            shape, face = ">" if is_bound(report) else marker, colour if filled else "white"
            ax.plot(report["ratio"], height, shape, color=colour, markerfacecolor=face, zorder=3)

    for at, runs in enumerate(rows.values()):
        for count, report in sorted(runs.items(), reverse=True):
            mark(axes[0], report, at, filled=count == counts[0])
            mark(axes[0], report.get("equal_error", {}), at, marker="x")
    if rows:
        firsts = {name: runs[min(runs)] for name, runs in rows.items()}
        labels = [f"{name} ({_peer(report) or 'no result'})" for name, report in firsts.items()]
        axes[0].set_yticks(range(len(rows)), labels)
        axes[0].set(ylim=(len(rows) - 0.4, -0.6), title="Fixed workloads")
    for report in sweep:
        mark(axes[-1], report, report["ours"]["seconds"])
    if sweep:
        title = f"{len(sweep)} random and real problems: {_mean(sweep)}"
        axes[-1].set(yscale="log", ylabel="tenreg's seconds", title=title)
        axes[-1].yaxis.set_major_formatter("{x:g}")
        axes[-1].yaxis.set_minor_formatter("")
        axes[-1].set_ylim(min(0.01, axes[-1].get_ylim()[0]), max(1, axes[-1].get_ylim()[1]))
    for ax in axes:
        ax.set(xscale="log", xlabel="Peer's time / tenreg's time")
        left, right = min(0.5, ax.get_xlim()[0]), max(12, ax.get_xlim()[1])
        ax.axvspan(left, 1, color=loss, alpha=0.07, linewidth=0)
        ax.axvline(1, color="0.4", linewidth=0.8)
        ticks = [m * 10.0**power for power in range(-3, 5) for m in (1, 3)]
        ax.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
        ax.set_xticks([], minor=True)
        ax.set_xlim(left, right)
        ax.grid(color="0.92")
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)

    keys = {_threads(n): {"marker": "o", "mfc": win if n == counts[0] else "w"} for n in counts}
    if any("equal_error" in report for report in speed):
        keys["At equal error"] = {"marker": "x"}
    keys["Peer stopped: more than this"] = {"marker": ">"}
    keys["tenreg is slower"] = {"marker": "o", "color": loss}
    handles = [Line2D([], [], ls="", **{"color": win} | style) for style in keys.values()]
    figure.legend(handles, keys, loc="outside lower center", ncols=3 * panels, frameon=False)
    figure.savefig(file, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="later files override earlier ones")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    parser.add_argument("--worst", type=int, default=10, help="sweep cases to list; default: 10")
    options = parser.parse_args()
    reports = [report for file in options.results for report in json.loads(file.read_text())]
    speed = [report for report in reports if "row" in report]
    sweep = list({report["case"]: report for report in reports if "case" in report}.values())
    if speed:
        print(speed_table(speed), end="\n\n")
    if sweep:
        print(sweep_table(sweep, options.worst))
    if options.plot:
        plot(speed, sweep, options.plot)


if __name__ == "__main__":
    main()
