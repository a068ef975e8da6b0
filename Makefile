PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors
OLD_RUNTIME := .venv/old-runtime
TESTS ?= -n 2 --dist worksteal -m 'not slow'

.PHONY: setup test test-all test-fast test-floors test-old-runtime lint quickstart

setup: .venv/.ready

# torch goes first, so that no other package picks a build of its own.
# pip would compile on one core, and also the packages' own tests and the models that we never import.
# Some packages ship files that do not compile.
.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt torch
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e ".[all,dev]"
	$(BIN)/python -m compileall -qq -j 0 -x '/tests?/|transformers/models/(?!auto)' .venv/lib lprm || true
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint test-all

test-all: setup
	$(BIN)/pytest -n 2 --dist worksteal

test-fast: setup
	$(BIN)/pytest $(TESTS)

# Every dependency at the lowest version that pyproject.toml allows, in an environment of its own.
test-floors: TESTS = -n 2 --dist worksteal -m 'not slow or export'
test-floors: $(FLOORS)/.ready
	$(FLOORS)/bin/pytest $(TESTS)

$(FLOORS)/.ready: pyproject.toml
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python -m tools.floors > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet uv
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) -c $(FLOORS)/floors.txt -e ".[test]"
	touch $@

# The export tests on the oldest onnxruntime alone. Unlike all the floors, that is a small download, so CI runs it.
test-old-runtime: $(OLD_RUNTIME)/.ready
	PYTHONPATH=$(OLD_RUNTIME) $(BIN)/pytest tests/export/test_export.py

$(OLD_RUNTIME)/.ready: .venv/.ready
	rm -rf $(OLD_RUNTIME)
	$(BIN)/python -m pip install --quiet --no-deps --target $(OLD_RUNTIME) "$$($(BIN)/python -m tools.floors | grep ^onnxruntime=)"
	touch $@

quickstart: setup
	$(BIN)/lprm quickstart
