"""The benchmark harness runs, without its peers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the harness forks")
def test_the_sweep_referees_a_real_and_a_random_case(tmp_path):
    results, names = tmp_path / "sweep.json", ["macro", "0-53"]
    command = [BENCHMARKS / "sweep.py", "--ours-only", "--json", results, "--case", *names]
    subprocess.run([sys.executable, *command], check=True)
    reports = json.loads(results.read_text())
    assert [report["case"] for report in reports] == names
    assert all(report["ours"]["error"] <= 1e-4 for report in reports)
