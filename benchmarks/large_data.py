"""Cross-validate on a memory-mapped X, with many samples or with many covariates.

    python benchmarks/large_data.py --gigabytes 1.6 16

Each case is written to a scratch folder, measured in a fresh process, and deleted. Working memory
is the process's peak anonymous memory, which leaves out the file's pages (Linux only).
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
from math import prod
from pathlib import Path
from time import perf_counter

import numpy as np

# Data grows along one direction only, so that times can be compared across sizes.
TALL_SAMPLE, WIDE_ROWS, WIDE_BLOCK = (50, 20), 5000, 4
BLOCK_ENTRIES = 1 << 24
TRUE_SLICES = 5
HEADER = (
    "| Direction | X | GB | CV, s | One pass, s | Ratio | Passes | Working memory, GB | Found |\n"
    "|---|---|---|---|---|---|---|---|---|"
)


def shape_of(direction: str, gigabytes: float) -> tuple[int, ...]:
    entries = gigabytes * 1e9 / 8
    if direction == "samples":
        return (round(entries / prod(TALL_SAMPLE)), *TALL_SAMPLE)
    return (WIDE_ROWS, round(entries / WIDE_ROWS / WIDE_BLOCK), WIDE_BLOCK)


def true_slices(shape: tuple[int, ...]) -> np.ndarray:
    return np.linspace(0, shape[1] - 1, TRUE_SLICES).astype(int)


def generate(folder: Path, shape: tuple[int, ...]) -> None:
    """Write uniform covariates, the cheapest to draw, and a response that is half noise."""
    rng = np.random.default_rng(0)
    coef, height = rng.standard_normal((TRUE_SLICES, shape[2])), BLOCK_ENTRIES // prod(shape[1:])
    signal = []
    with (folder / "X.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for top in range(0, shape[0], height):
            block = rng.random((min(height, shape[0] - top), *shape[1:]))
            signal.append(np.tensordot(block[:, true_slices(shape)], coef, 2))
            block.tofile(file)
    y = np.concatenate(signal)
    np.save(folder / "y.npy", y + y.std() * rng.standard_normal(len(y)))


class PeakMemory(threading.Thread):
    """Samples the anonymous memory of this process until `done` is set."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.done, self.bytes = threading.Event(), 0

    def run(self) -> None:
        while not self.done.wait(0.01):
            status = Path("/proc/self/status").read_text()
            self.bytes = max(self.bytes, 1024 * int(status.split("RssAnon:")[1].split()[0]))


def one_pass(X: np.ndarray, y: np.ndarray, direction: str) -> float:
    """Time plain NumPy forming the Gram matrix or, where that is too large, X'y."""
    flat, start = X.reshape(len(X), -1), perf_counter()
    height, total = BLOCK_ENTRIES // flat.shape[1], 0.0
    for top in range(0, len(X), height):
        block = np.asarray(flat[top : top + height])
        total = total + block.T @ (block if direction == "samples" else y[top : top + height])
    return perf_counter() - start


def measure(folder: Path, direction: str) -> dict:
    import tenreg as tr

    class Recording(tr.TensorRegressionCV):
        def _prepare(self, *arguments, **options):
            data, settings = super()._prepare(*arguments, **options)
            self.design = data.dataset.design
            return data, settings

    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    # The first pass also maps the file's pages, which neither timing should pay for.
    one_pass(X, y, "covariates")
    baseline = one_pass(X, y, direction)
    model, memory = Recording(tr.Group(per=0), ridge=0, standardize=False), PeakMemory()
    memory.start()
    start = perf_counter()
    model.fit(X, y)
    seconds = perf_counter() - start
    memory.done.set()
    largest = np.argsort(-np.linalg.norm(model.coef_, axis=1))[:TRUE_SLICES]
    return {
        "seconds": seconds,
        "baseline": baseline,
        "passes": getattr(model.design, "passes", "loaded"),
        "bytes": memory.bytes,
        "found": model.converged_ and sorted(largest) == list(true_slices(X.shape)),
    }


def run_case(direction: str, gigabytes: float, scratch: str | None) -> str:
    shape = shape_of(direction, gigabytes)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        generate(Path(folder), shape)
        command = [sys.executable, __file__, "--measure", folder, "--directions", direction]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    seconds, baseline, passes = result["seconds"], result["baseline"], result["passes"]
    cells = (
        f"many {direction}",
        " x ".join(map(str, shape)),
        f"{gigabytes:g}",
        f"{seconds:.1f}",
        f"{baseline:.1f}",
        f"{seconds / baseline:.2f}",
        passes if isinstance(passes, str) else f"{passes:g}",
        f"{result['bytes'] / 1e9:.2f}",
        "yes" if result["found"] else "NO",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    directions = ["samples", "covariates"]
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[1.6])
    parser.add_argument("--directions", nargs="+", choices=directions, default=directions)
    parser.add_argument("--scratch", help="where to write the data; it must be on a disk")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure, options.directions[0]), default=bool))
        return
    print(HEADER)
    for direction in options.directions:
        for gigabytes in options.gigabytes:
            print(run_case(direction, gigabytes, options.scratch), flush=True)


if __name__ == "__main__":
    main()
