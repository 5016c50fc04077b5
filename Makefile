PYTHON ?= python3
BIN := .venv/bin
export MLFLOW_DISABLE_TELEMETRY := true
# Or each of the hundreds of commands in the tests would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint relock benchmarks stress

# Overrides go in ARGS: make run ARGS="profile=toy"
run: .venv/installed
	$(BIN)/python -m chebyshev_exp -m experiment=paper $(ARGS)

test: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

relock: .venv/installed
	$(BIN)/python .ci/relock.py "$(REASON)"

benchmarks: .venv/installed
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[benchmarks]'
	set -e; for name in $(or $(ONLY),against_release training commands launcher scaling dyck_step); do \
		PYTHONPATH=tests/support $(BIN)/python -m benchmarks.$$name; done

stress: .venv/installed
	PYTHONPATH=tests/support $(BIN)/python -m benchmarks.stress

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "replab needs Python 3.11, 3.12 or 3.13: set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --disable-pip-version-check $(PIP_FLAGS) -c constraints.txt -e '.[dev]'
	touch $@
