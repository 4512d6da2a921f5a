# `make demo` needs only Python 3.11 or later. `make test` installs whatever else it needs.
PYTHON ?= $(firstword $(foreach name,python3.13 python3.12 python3.11,$(shell $(name) -V >/dev/null 2>&1 && echo $(name))) python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --editable
PYTEST := $(BIN)/pytest --quiet --numprocesses=auto --maxprocesses=4 --dist=loadfile
export PATH := $(PATH):$(CURDIR)/.venv/programs/bin
# uv installs no bytecode, so without a cache every process would compile Django afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-sqlite test-postgresql programs

demo: .venv/.installed
	@$(BIN)/quiesce demo

test: lint test-sqlite test-postgresql

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	QUIESCE_DATA=.venv/lint $(BIN)/mypy

test-sqlite: .venv/.installed-dev programs
	QUIESCE_TEST_DATABASE=sqlite $(PYTEST)

test-postgresql: .venv/.installed-dev programs
	QUIESCE_TEST_DATABASE=postgresql $(PYTEST) -m database

programs: | $(BIN)/uv
	@.ci/install-programs .venv/programs

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Quiesce needs Python 3.11 or later. Name one: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.installed
