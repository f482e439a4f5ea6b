"""Prints the requirements that users install, each pinned at its floor in pyproject.toml."""

import sys
import tomllib
from pathlib import Path

FOR_CONTRIBUTORS = {"test", "docs", "benchmarks", "dev"}

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
oldest = project["requires-python"].removeprefix(">=")
if not sys.version.startswith(f"{oldest}."):
    sys.exit(f"The floors need Python {oldest}. Name it in PYTHON, with a new VENV.")

extras = project["optional-dependencies"]
for_users = [line for name in extras if name not in FOR_CONTRIBUTORS for line in extras[name]]
for line in project["dependencies"] + for_users:
    if not line.startswith("tenreg["):
        print(line.replace(">=", "=="))
