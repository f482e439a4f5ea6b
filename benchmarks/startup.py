"""Time from a new process to its first small fit, against the same with scikit-learn."""

import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import environments

TARGET = 1 / 1.5
COMPILE_ALLOWANCE = 5

_DATA = """
import numpy as np
X = np.random.default_rng(0).standard_normal((100, 5, 5))
y = X[:, 0].sum(axis=1)
"""
_OURS = "import tenreg as tr; tr.TensorRegression(tr.L1(), alpha=0.1).fit(X, y)"
_PEER = "from sklearn.linear_model import Lasso; Lasso(alpha=0.1).fit(X.reshape(100, -1), y)"


def compare(threads: int, repeats: int, ours_only: bool) -> dict[str, Any]:
    # Both run in our environment: what else is installed changes what scikit-learn imports.
    with TemporaryDirectory() as empty_cache:
        variables = environments.variables(threads) | {"NUMBA_CACHE_DIR": empty_cache}

        def seconds(fit: str) -> float:
            start = perf_counter()
            subprocess.run([sys.executable, "-c", _DATA + fit], env=variables, check=True)
            return perf_counter() - start

        first = seconds(_OURS)
        fits = [_OURS] if ours_only else [_OURS, _PEER]
        runs = [[seconds(fit) for fit in fits] for _ in range(repeats)]

    ours = median(run[0] for run in runs)
    report: dict[str, Any] = {"ours": {"seconds": ours}, "first_run_adds": first - ours}
    report["failures"] = ["the first run is slow"] if first - ours > COMPILE_ALLOWANCE else []
    if not ours_only:
        report["peer"] = {"solver": "sklearn", "seconds": median(peer for _, peer in runs)}
        report["ratio"] = median(peer / mine for mine, peer in runs)
    return report
