PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
export MLFLOW_DISABLE_TELEMETRY := true
# Or each of the hundreds of commands in the tests would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-mac test-gpu test-lowest lint relock benchmarks stress

# Overrides go in ARGS: make run ARGS="profile=toy"
run: .venv/installed
	$(BIN)/python -m chebyshev_exp -m experiment=paper $(ARGS)

test: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

test-slow: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m slow $(ARGS)

# The tests of the local pool as a Mac runs them: under the audit hook, with no fork server and no /proc.
test-mac: .venv/installed
	REPLAB_LIKE_A_MAC=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 -m 'not slow and not linux' \
		tests/launchers/test_faults.py tests/launchers/test_meetings.py tests/launchers/test_resume.py \
		tests/replab/test_command.py $(ARGS)

test-gpu: .venv/installed
	$(BIN)/python -m pytest -m gpu tests/gpu $(ARGS)

# replab-core at the lowest versions that it accepts. `python -m pytest` would import the checkout in its place.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/python -m pip install -q --disable-pip-version-check --no-deps --no-build-isolation \
		--force-reinstall ./packaging/core
	$(LOWEST)/bin/python -m pip check
	$(LOWEST)/bin/pytest -n auto --maxprocesses 4 --dist loadfile -m 'not slow and not full' \
		$$(grep -v '^#' packaging/core/tests.txt) $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	if [ -f mkdocs.yml ]; then $(BIN)/mkdocs build --strict --site-dir .venv/site; fi

relock: .venv/installed
	$(BIN)/python .ci/relock.py "$(REASON)"

# One benchmark, with its arguments: make benchmarks ONLY=against_release ARGS="main small --turns 3"
benchmarks: .venv/installed
	$(if $(filter training against_hydra,$(or $(ONLY),training)),$(BIN)/python -m pip install -q -c constraints.txt -e '.[benchmarks]')
	set -e; for name in $(or $(ONLY),against_hydra overhead against_release training commands scaling inputs bundles examples across_tasks dyck_step); do \
		PYTHONPATH=tests/support $(BIN)/python -m benchmarks.$$name $(ARGS); done

stress: .venv/installed
	PYTHONPATH=tests/support $(BIN)/python -m benchmarks.stress $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "replab needs Python 3.11, 3.12 or 3.13: set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --disable-pip-version-check $(PIP_FLAGS) -c constraints.txt -e '.[dev]'
	touch $@

$(LOWEST)/installed: packaging/core/lowest.txt
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install -q --disable-pip-version-check --no-compile --no-deps -r $<
	touch $@
