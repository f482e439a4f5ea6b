"""Compare tenreg with the fastest peer on each workload, and print a Markdown table."""

import argparse
import json
import logging
import shutil
import sys
from math import inf
from pathlib import Path

import startup
from report import failures, outcome, speed_table
from runner import CACHE, Effort, Report, Row
from workloads import HARD_CASES, TABLE, WORKLOADS

SETS = {
    "table": list(TABLE),
    "cv": ["cv-slice", "cv-fiber"],
    "hard": [f"{row}+{case}" for row in ("slice", "fiber", "matrix") for case in HARD_CASES],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        default=["table"],
        help=f"{', '.join([*TABLE, 'small', 'startup', 'tiny'])}; ROW+CASE with a case among "
        f"{', '.join(HARD_CASES)}; or a set: {', '.join(SETS)} (default: table)",
    )
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--repeats", type=int, default=3, help="default: 3")
    add(
        "--patience",
        type=float,
        default=inf,
        metavar="SECONDS",
        help="repeat a row only while its runs stay within this total",
    )
    add(
        "--cap",
        type=float,
        default=inf,
        help="stop a peer once the ratio is this many times the goal, and 2 s have passed",
    )
    add("--verbose", action="store_true", help="show every run")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add(
        "--equal-error",
        action="store_true",
        help="add the ratio at objective error 1e-6, on the first of --threads",
    )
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
    row, workload = Row.named(name, threads), WORKLOADS[name]
    peers = {} if options.ours_only else workload.peers
    effort = Effort(options.repeats, options.patience, options.cap * max(1, workload.target))
    report = row.compare(peers, row.gap, effort)
    if options.equal_error and not workload.folds and threads == options.threads[0]:
        try:
            report["equal_error"] = row.compare(peers, row.equal_error(), effort)
        except RuntimeError as error:
            report["equal_error"] = {"failures": [str(error)]}
    return report


def main() -> int:
    options = parse_arguments()
    logging.basicConfig(level="INFO" if options.verbose else "WARNING", format="  %(message)s")
    cached = [name for name in options.rows if name in WORKLOADS]
    if options.fresh:
        for name in cached:
            shutil.rmtree(CACHE / name, ignore_errors=True)
    if options.prepare:
        for name in cached:
            row, workload = Row.named(name, options.threads[0]), WORKLOADS[name]
            trial = row.best_peer(workload.peers, row.gap)
            print(name, *trial.setting, flush=True)
        return 0

    reports: list[Report] = []
    for name in options.rows:
        for threads in options.threads:
            try:
                report = measure(name, threads, options)
            except RuntimeError as error:
                report = {"failures": [str(error)]}
            goal = startup.TARGET if name == "startup" else WORKLOADS[name].target
            reports.append({"row": name, "threads": threads, "goal": goal} | report)
            print(f"{name}, {threads} thread(s): {outcome(report)}", file=sys.stderr)
            if options.json:
                options.json.write_text(json.dumps(reports, indent=2) + "\n")
    print(speed_table(reports))
    return int(any(map(failures, reports)))


if __name__ == "__main__":
    sys.exit(main())
