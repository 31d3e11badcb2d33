PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCE := $(wildcard */ebc_*) $(wildcard providers/bin/*)

.PHONY: run test lint format bench dist clean

run: $(VENV)/.base
	@$(BIN)/early-boot-config --root examples/layered --variant aws --log-level warn show --explain

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 4 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCE)
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ARGS)

dist: $(VENV)/.dev
	$(BIN)/python -m build --no-isolation

clean:
	rm -rf $(VENV) .cache build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Launchers are copied into the environment, so a new one needs a new install.
$(VENV)/.base: pyproject.toml $(wildcard providers/bin/*) | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml $(wildcard providers/bin/*) | $(BIN)/python
	$(BIN)/pip install -q -e '.[all,dev]'
	@touch $@ $(VENV)/.base
