"""Compare tenreg with the fastest peer on problems drawn at random, and on real data."""

import argparse
import json
import logging
import sys
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import cases
from problem import Problem
from report import outcome, sweep_table
from runner import Effort, Report, Row

MOST_CALLS = 3
OUR_LIMIT = 60


def problem(case: str) -> Problem:
    """The problem of a case id, as the sweep runs it."""
    return cases.case(case).generate()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="default: 0")
    add("--count", type=int, default=50, help="random cases; default: 50")
    add("--minutes", type=float, default=inf, help="start no case after this long")
    add("--case", nargs="+", metavar="ID", help=f"only these: SEED-INDEX, {', '.join(cases.REAL)}")
    add("--sets", type=Path, metavar="FOLDER", help="also the data sets that real_sets.py reads")
    add("--no-real", action="store_true", help="leave out the real data sets")
    add("--threads", type=int, default=1, help="default: 1")
    add("--repeats", type=int, default=1, help="default: 1")
    add("--cap", type=float, default=8, help="stop a peer at this many times our time; default: 8")
    add("--ours-only", action="store_true", help="time and referee tenreg alone")
    add("--list", action="store_true", help="describe the cases, and run nothing")
    add("--verbose", action="store_true", help="show every run")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    drawn = [f"{options.seed}-{index}" for index in range(options.count)]
    names = options.case or ([] if options.no_real else list(cases.REAL)) + drawn
    try:
        options.cases = {name: cases.case(name) for name in names}
    except ValueError as error:
        parser.error(str(error))
    options.cases |= cases.stored_cases(options.sets) if options.sets else {}
    if min(options.repeats, options.threads) < 1:
        parser.error("--repeats and --threads must be positive")
    return options


def measure(case: cases.Case, options: argparse.Namespace) -> Report:
    with TemporaryDirectory() as folder:
        case.generate().save(Path(folder))
        row = Row(Path(folder), options.threads, calls=MOST_CALLS)
        peers = {} if options.ours_only else cases.peers(row.problem)
        effort = Effort(options.repeats, cap=options.cap, our_limit=OUR_LIMIT)
        try:
            return row.compare(peers, row.gap, effort)
        except RuntimeError as error:
            return {"failures": [str(error)]}


def main() -> int:
    options = parse_arguments()
    logging.basicConfig(level="INFO" if options.verbose else "WARNING", format="  %(message)s")
    if options.list:
        print("\n".join(f"{name}: {case.description}" for name, case in options.cases.items()))
        return 0
    reports: list[Report] = []
    deadline = monotonic() + 60 * options.minutes
    for name, case in options.cases.items():
        if monotonic() > deadline:
            break
        report = measure(case, options)
        print(f"{name}: {outcome(report)} | {case.description}", flush=True)
        labels = {"case": name, "problem": case.description, "threads": options.threads}
        reports.append(labels | report)
        if options.json:
            options.json.write_text(json.dumps(reports, indent=2) + "\n")
    print("\n" + sweep_table(reports))
    return int(any(report["failures"] for report in reports))


if __name__ == "__main__":
    sys.exit(main())
