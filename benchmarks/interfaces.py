"""Time the interfaces that have no peer, and measure memory and the gain from a second core."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import Timer

import numpy as np

import accuracy
import environments
import tenreg as tr
from report import markdown
from runner import Row
from tenreg import datasets as ds
from workloads import WORKLOADS

SIZES = {
    "small": (100, (5, 5), ()),
    "wide": (1000, (32, 32, 32), ()),
    "tall": (50_000, (10, 10, 5), ()),
    "responses": (2000, (500,), (20, 20)),
}
MEMORY_ROWS, CORE_ROWS = ["fiber", "tall", "response", "cv-fiber"], ["cv-slice", "cv-fiber"]


def best_seconds(call: Callable[[], object]) -> float:
    """The best of three timings, after a first call that says how many calls each needs."""
    calls = max(1, int(0.05 / Timer(call).timeit(1)))
    return min(Timer(call).repeat(3, calls)) / calls


def sized(name: str) -> tuple[str, np.ndarray, np.ndarray]:
    n, covariates, responses = SIZES[name]
    coef = ds.make_sparse_coef(covariates + responses, 2, per=0, random_state=0)
    data = ds.make_regression(coef, n, len(responses), snr=3, random_state=0)
    return f"X {data.X.shape}, y {data.y.shape}", data.X, data.y


def auto(options: argparse.Namespace) -> None:
    accuracy.seconds(options)


def predict(options: argparse.Namespace) -> None:
    lines = []
    for label, X, y in map(sized, options.sizes):
        model = tr.TensorRegression(tr.Group(per=0)).fit(X[:200], y[:200])
        flat = X.reshape(len(X), -1), model.tensor_.reshape(prod(X.shape[1:]), -1)
        ours, plain = map(best_seconds, (partial(model.predict, X), partial(np.matmul, *flat)))
        lines.append([label, f"{1e3 * ours:.3g}", f"{1e3 * plain:.3g}", f"{ours / plain:.3g}"])
    print(markdown(["Data", "predict (ms)", "NumPy product (ms)", "Times as long"], lines))


def command_line(options: argparse.Namespace) -> None:
    def seconds(*arguments: object) -> str:
        command = [Path(sys.executable).with_name("tenreg"), *map(str, arguments)]
        call = partial(subprocess.run, command, check=True, capture_output=True)
        return f"{Timer(call).timeit(1):.2f}"

    lines = []
    for label, X, y in map(sized, options.sizes):
        model = tr.TensorRegression(tr.Group(per=0))
        in_python = min(Timer(partial(model.fit, X, y)).repeat(2, 1))
        with TemporaryDirectory() as folder:
            X_file, y_file, saved, out = (
                Path(folder, name) for name in ("X.npy", "y.npy", "model.npz", "out.npy")
            )
            np.save(X_file, X)
            np.save(y_file, y)
            settings = "--penalty", "group(per=0)", "--alpha", "pivotal"
            fit = seconds("fit", X_file, y_file, "--out", saved, *settings)
            lines.append(
                [label, f"{in_python:.3g}", fit, seconds("predict", saved, X_file, "--out", out)]
            )
    print(
        markdown(["Data", "Fit in Python (s)", "`tenreg fit` (s)", "`tenreg predict` (s)"], lines)
    )
    print(f"\n`tenreg --help`: {seconds('--help')} s")


def our_run(row: Row, mode: str = "default") -> dict[str, np.ndarray]:
    result = row.run(row.ours._replace(mode=mode))
    if result is None or not row.gap.error(result) <= row.gap.limit:
        raise SystemExit(f"tenreg does not reach the gap on {row.folder.name}")
    return result


def memory(options: argparse.Namespace) -> None:
    lines = []
    for name in options.rows or MEMORY_ROWS:
        row = Row.named(name, threads=2)
        result, size = our_run(row), row.problem.X.nbytes
        extra, allowed = float(result["extra_bytes"]), max(2 * size, 1e9)
        megabytes = [f"{b / 1e6:.0f}" for b in (size, extra, result["coefs"].nbytes, allowed)]
        lines.append([f"`{name}`", *megabytes, "yes" if extra <= allowed else "**no**"])
    header = ["Workload", "X (MB)", "Peak extra", "Of which the result", "`max_memory`", "Within"]
    print(markdown(header, lines))


def cores(options: argparse.Namespace) -> None:
    lines = []
    for name in options.rows or CORE_ROWS:
        one, *two = (
            float(our_run(Row.named(name, threads), mode)["seconds"])
            for threads, mode in ((1, "default"), (2, "default"), (2, "n_jobs"))
        )
        lines.append([f"`{name}`", f"{one:.3g}", *(f"{s:.3g} ({one / s:.2f}x)" for s in two)])
    print(markdown(["Workload", "1 core (s)", "2 BLAS threads", "`n_jobs=2`"], lines))


def main() -> None:
    everything = predict, command_line, memory, cores, auto
    studies = {study.__name__.replace("_", "-"): study for study in everything}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("studies", nargs="+", choices=[*studies, "all"])
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="for predict, command-line")
    add("--rows", nargs="+", choices=WORKLOADS, metavar="ROW", help="for memory and cores")
    parser.set_defaults(eeg=None, only=None)
    options = parser.parse_args()
    environments.restart_with_threads(2)
    for name in studies if "all" in options.studies else options.studies:
        print(f"\n## {name}\n", flush=True)
        studies[name](options)


if __name__ == "__main__":
    main()
