PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo demo-train test lint bench

demo: $(VENV)/.installed
	$(BIN)/tfutils eval testdata/policy testdata/events.jsonl

# Needs clang and lld 22, CMake, Ninja, and Debian's sources (`apt-get source`).
demo-train: $(VENV)/.installed
	PYTHONPATH=benchmarks $(BIN)/python -c "import projects; projects.prepare('primesieve', 'build/primesieve')"
	$(BIN)/tfutils train build/primesieve --program primesieve --minutes 1 -o build/policy --overwrite

test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile -ra

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-test
	$(BIN)/pip install --quiet --editable '.[bench]'
	set -e; for name in evaluator scaling logs rows pipeline episodes explain model_tools compiler; do $(BIN)/python benchmarks/$$name.py; done

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# ml-compiler-opt is only a peer to test against, and its own pins would replace TensorFlow.
$(VENV)/.installed-test: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python ml-compiler-opt
	touch $@
