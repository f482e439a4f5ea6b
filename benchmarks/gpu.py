"""Time the same regularization paths on the CPU and on a GPU, transfer included.

python benchmarks/gpu.py [--rows 20000]
"""

import argparse
from importlib.util import find_spec
from time import perf_counter

import numpy as np

import tenreg as tr

SAMPLE = (32, 32, 16)
PENALTIES = {"entries": tr.L1(), "fibers": tr.Group(per=(0, 1)), "unfolding": tr.Nuclear(rows=0)}


def gpu_name() -> str | None:
    if find_spec("torch") is None:
        return None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def timed_path(X: np.ndarray, y: np.ndarray, penalty: tr.Penalty, device: str) -> tuple:
    tr.regularization_path(X[:200], y[:200], penalty, alphas=2, eps=0.5, device=device)
    start = perf_counter()
    path = tr.regularization_path(X, y, penalty, alphas=50, eps=0.01, device=device)
    return perf_counter() - start, path.coefs


def compare(rows: int, device: str) -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, *SAMPLE))
    y = X[:, :3, :3].sum(axis=(1, 2, 3)) + 5 * rng.standard_normal(rows)
    print("| Penalty | CPU, s | GPU, s | Speed-up | Relative difference |\n|---|---|---|---|---|")
    for name, penalty in PENALTIES.items():
        (host, wanted), (own, found) = (timed_path(X, y, penalty, at) for at in ("cpu", device))
        apart = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
        print(f"| {name} | {host:.2f} | {own:.2f} | {host / own:.1f} | {apart:.0e} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    rows, name = parser.parse_args().rows, gpu_name()
    if name is None:
        print("Skipped: PyTorch finds no GPU.")
        return
    print(name)
    compare(rows, "cuda")


if __name__ == "__main__":
    main()
