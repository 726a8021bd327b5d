PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	$(BIN)/tfutils eval testdata/policy testdata/events.jsonl

test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile -ra

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-test
	$(BIN)/pip install --quiet --editable '.[bench]'
	set -e; for name in evaluator scaling logs rows pipeline compiler; do $(BIN)/python benchmarks/$$name.py; done

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# ml-compiler-opt is only a peer to test against, and its own pins would replace TensorFlow.
$(VENV)/.installed-test: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python ml-compiler-opt
	touch $@
