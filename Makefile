PYTHON ?= python3
VENV ?= .venv
RUNS ?= runs
BIN := $(VENV)/bin
# Freed tensors are kept for reuse, which spares the page faults of each pass over a large graph.
PYTEST := MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=1000000000 \
	$(BIN)/pytest -n 2 --dist worksteal
# Python compiles the modules that are used, once, in place of pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench results

demo: $(VENV)/installed
	$(BIN)/graphattack train --episodes 40000

test: $(VENV)/installed
	$(PYTEST) -m "not slow"

test-all: $(VENV)/installed
	$(PYTEST)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed
	$(BIN)/python benchmarks/speed.py

results: $(VENV)/installed
	$(BIN)/python baselines/results/rewrite.py $(RUNS)

$(VENV)/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile -r requirements-dev.txt -e .
	touch $@
