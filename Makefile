PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
DATA ?=
# Recipes read it from the environment, so a path is never parsed by the shell.
export DATA

.PHONY: demo test lint benchmark

demo: .venv/.installed
	$(BIN)/python -m zoo_cli.demo "$$DATA"

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.benchmark
	$(BIN)/python benchmarks/main_job.py "$$DATA"

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.dev .venv/.benchmark: .venv/.%: .venv/.installed
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@
