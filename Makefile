PYTHON ?= python$(shell cat .python-version)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
DATA ?=
# Recipes read it from the environment, so a path is never parsed by the shell.
export DATA

.PHONY: demo test lint benchmark

demo: .venv/.installed
	$(BIN)/python tools/demo.py "$$DATA"

test: .venv/.dev tests/old/packages $(if $(shell command -v npm),tests/node/node_modules tests/old/node_modules)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.benchmark
	$(BIN)/python benchmarks/speed.py "$$DATA"

tests/%/node_modules: tests/%/package.json
	npm install --prefix tests/$* --ignore-scripts --no-package-lock --no-audit --no-fund
	touch $@

tests/old/packages: tests/old/requirements.txt | .venv/.installed
	$(BIN)/python -m pip install --upgrade --no-deps --only-binary :all: --target $@ --requirement $<
	touch $@

docs/commands.md: $(wildcard cli/zoo_cli/*.py) .venv/.installed
	$(BIN)/python tools/reference.py > $@

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.dev .venv/.benchmark: .venv/.%: .venv/.installed
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@
