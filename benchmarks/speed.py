"""Compare tenreg with the fastest peer on each workload, and print a Markdown table."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import startup
from runner import CACHE, Row, Setting
from solvers import SOLVERS
from workloads import HARD_CASES, TABLE, WORKLOADS

Report = dict[str, Any]

SETS = {
    "table": list(TABLE),
    "cv": ["cv-slice", "cv-fiber"],
    "hard": [f"{row}+{case}" for row in ("slice", "fiber", "matrix") for case in HARD_CASES],
}
DEDICATED_PEERS = ("adelie", "sklearn", "spams")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        default=["table"],
        help=f"{', '.join([*TABLE, 'small', 'startup'])}; ROW+CASE with a case among "
        f"{', '.join(HARD_CASES)}; or a set: {', '.join(SETS)} (default: table)",
    )
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--repeats", type=int, default=3, help="default: 3")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--equal-error", action="store_true", help="add the ratio at objective error 1e-6")
    add("--fresh", action="store_true", help="discard these rows' cached data and tolerances")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--ours-only", action="store_true", help="time and referee tenreg alone")
    only("--prepare", action="store_true", help="only install peers and find their tolerances")
    options = parser.parse_args()
    options.rows = [row for name in options.rows for row in SETS.get(name, [name])]
    if unknown := set(options.rows) - {*WORKLOADS, "startup"}:
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")
    if min(options.repeats, *options.threads) < 1:
        parser.error("--repeats and --threads must be positive")
    return options


def measure(name: str, threads: int, options: argparse.Namespace) -> Report:
    if name == "startup":
        return startup.compare(threads, options.repeats, options.ours_only)
    row = Row(name, threads)
    peers = [] if options.ours_only else [row.workload.peer]
    settings = {"tenreg": Setting("default", row.workload.gap)}
    settings |= {peer: row.setting(peer, row.gap) for peer in peers}
    report = row.compare(settings, row.gap, options.repeats)
    if options.equal_error and not row.workload.folds:
        standard = row.equal_error()
        settings = {solver: row.setting(solver, standard) for solver in settings}
        report["equal_error"] = row.compare(settings, standard, options.repeats)
        report["failures"] += report["equal_error"]["failures"]
    return report


def peer_and_target(name: str) -> tuple[str, float]:
    if name == "startup":
        return "sklearn", startup.TARGET
    return WORKLOADS[name].peer, WORKLOADS[name].target


def format_seconds(side: Report | None, solver: str) -> str:
    if side is None:
        return ""
    seconds = side["seconds"]
    return f"over {SOLVERS[solver].time_limit:g}" if seconds is None else f"{seconds:.3g}"


def format_ratio(report: Report) -> str:
    if "ratio" not in report:
        return ""
    return f"{'over ' if report['peer']['seconds'] is None else ''}{report['ratio']:.3g}x"


def table_cells(report: Report) -> dict[str, str]:
    peer, target = peer_and_target(report["row"])
    gap = report.get("ours", {}).get("error")
    return {
        "Workload": report["row"],
        "Threads": str(report["threads"]),
        "tenreg (s)": format_seconds(report.get("ours"), "tenreg"),
        "Peer": SOLVERS[peer].label,
        "Peer (s)": format_seconds(report.get("peer"), peer),
        "Ratio": format_ratio(report),
        "At equal error": format_ratio(report.get("equal_error", {})),
        "Target": f"{target:.2g}x",
        "Our gap": "" if gap is None else f"{gap:.1e}",
        "Checks": "; ".join(report["failures"]) or "pass",
    }


def print_means(reports: list[Report]) -> None:
    for threads in sorted({report["threads"] for report in reports}):
        ratios = [
            report["ratio"]
            for report in reports
            if report["threads"] == threads
            and report["row"] in TABLE
            and TABLE[report["row"]].peer in DEDICATED_PEERS
            and "ratio" in report
            and not report["failures"]
        ]
        if len(ratios) > 1:
            print(
                f"\nGeometric mean of {len(ratios)} rows with a dedicated peer, "
                f"{threads} thread(s): {geometric_mean(ratios):.3g}x"
            )


def main() -> int:
    options = parse_arguments()
    cached = [name for name in options.rows if name in WORKLOADS]
    if options.fresh:
        for name in cached:
            shutil.rmtree(CACHE / name, ignore_errors=True)
    if options.prepare:
        for name in cached:
            row = Row(name, options.threads[0])
            print(name, row.workload.peer, row.setting(row.workload.peer, row.gap), flush=True)
        return 0

    reports: list[Report] = []
    for name in options.rows:
        for threads in options.threads:
            try:
                report = measure(name, threads, options)
            except RuntimeError as error:
                report = {"failures": [str(error)]}
            reports.append({"row": name, "threads": threads} | report)
            cells = table_cells(reports[-1])
            if len(reports) == 1:
                print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
            print("|", " | ".join(cells.values()), "|", flush=True)
            if options.json:
                options.json.write_text(json.dumps(reports, indent=2) + "\n")
    print_means(reports)
    return int(any(report["failures"] for report in reports))


if __name__ == "__main__":
    sys.exit(main())
