PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup test lint quickstart

setup: .venv/.ready

# torch goes first, so that no other package picks a build of its own.
.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt torch
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[all,dev]"
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

quickstart: setup
	$(BIN)/lprm quickstart
