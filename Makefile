# Each target creates .venv if it is missing. To choose the interpreter: make test PYTHON=/path/to/python3.14
# nutpie and h5py have no build for a later version than the one in .python-version.
VERSION := $(shell cat .python-version)
IS_SUPPORTED := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")' 2>/dev/null
PYTHON ?= $(shell for p in python$(VERSION) python3 python "$$(uv python find --system $(VERSION) 2>/dev/null)"; do \
	"$$p" $(IS_SUPPORTED) && "$$p" -c 'import sys; print(sys.executable)' && break; done)
BIN := .venv/bin
CASE_STUDIES := insurance_claims foul_calls team_ratings premier_league

.PHONY: demo test lint wheel calibrate benchmark check-python

demo: .venv/.runtime
	@echo "The four case studies, on SIMULATED data. Leave out --simulated for the real data."
	@for name in $(CASE_STUDIES); do \
		printf '\n$$ bayesform run %s --simulated\n\n' $$name; \
		$(BIN)/bayesform run $$name --simulated --seed 1 || exit; \
	done

test: .venv/.development
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: check-python
	.ci/check-wheel $(PYTHON)

calibrate: .venv/.development
	$(BIN)/python -m tests.engines.native.calibration

benchmark: .venv/.development
	$(BIN)/python -m benchmarks.everyday

check-python:
	@test -n "$(PYTHON)" || { echo "bayesform needs Python $(VERSION), which was not found. Install it," \
		"for example with 'uv python install $(VERSION)', or name it: make PYTHON=/path/to/python$(VERSION)"; exit 1; }

# A .venv of another Python version is replaced.
.venv/.python: .python-version
	@$(BIN)/python $(IS_SUPPORTED) || { $(MAKE) --no-print-directory check-python && $(PYTHON) -m venv --clear .venv; }
	@touch $@

.venv/.runtime: pyproject.toml constraints.txt .venv/.python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.development: pyproject.toml constraints.txt .venv/.python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ .venv/.runtime
