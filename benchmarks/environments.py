"""The interpreter and the variables that each solver's process starts with."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from solvers import SOLVERS

PEERS = Path(__file__).resolve().parent / ".peers"


def interpreter(solver: str) -> str:
    """The solver's Python, after installing its environment if that is missing or outdated."""
    requirements = SOLVERS[solver].requirements
    if not requirements:
        return sys.executable
    folder = PEERS / solver
    python, receipt, wanted = folder / "bin/python", folder / "installed", " ".join(requirements)
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {wanted}", file=sys.stderr)
        subprocess.run([_base_python(solver), "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        receipt.write_text(wanted)
    return str(python)


def _base_python(solver: str) -> str:
    version = SOLVERS[solver].python
    if version is None:
        return sys.executable
    # A version manager's shim may be on the path and still refuse to run.
    for folder in os.get_exec_path():
        found = shutil.which(f"python{version}", path=folder)
        if found and not subprocess.run([found, "-V"], capture_output=True).returncode:
            return found
    raise SystemExit(f"{SOLVERS[solver].label} needs python{version} on the PATH.")


def variables(threads: int) -> dict[str, str]:
    # These two would hold OpenBLAS to kernels for another processor.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    kept = {name: value for name, value in os.environ.items() if name not in unset}
    pools = ("OMP", "OPENBLAS", "MKL", "NUMBA")
    return kept | {f"{pool}_NUM_THREADS": str(threads) for pool in pools}


def restart_with_threads(threads: int) -> None:
    """Run this script anew under `variables`, unless it has them. BLAS reads them only once."""
    if dict(os.environ) != variables(threads):
        os.execve(sys.executable, sys.orig_argv, variables(threads))
