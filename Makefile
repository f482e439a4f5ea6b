VENV ?= .venv
BIN := $(VENV)/bin
export PYTHON

.PHONY: demo test test-all lint docs installs benchmark

demo: $(VENV)/.installed
	$(BIN)/tenreg demo

# The tests run side by side, so each keeps to one BLAS thread.
test: $(VENV)/.dev-installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

# The Array API tests also run on PyTorch, which is too large for the dev extra.
test-all: $(VENV)/.dev-installed
	$(BIN)/python -m pip install --quiet --editable ".[torch]"
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs-installed
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict

installs:
	.ci/installs

benchmark: $(VENV)/.installed
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	@python=$$(.ci/python) && "$$python" -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.docs-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@ $(VENV)/.installed

$(VENV)/.dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.installed $(VENV)/.docs-installed
