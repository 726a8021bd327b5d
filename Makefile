PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

QUICK_TESTS = tests/test_golden.py tests/specs/test_tensor_spec.py tests/cli/test_stats_command.py \
	tests/logging/formats/sequence_example/test_tfrecord.py

.PHONY: demo test test-oldest lint bench

demo: $(VENV)/.installed
	$(BIN)/tfutils eval testdata/policy testdata/events.jsonl

test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile -ra

# A quick part of the tests, on the oldest versions that pyproject.toml allows.
test-oldest: $(VENV)/.installed-oldest
	CI= $(VENV)/oldest/bin/pytest --numprocesses=2 --dist=loadfile -ra $(QUICK_TESTS)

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

$(VENV)/.installed-oldest: $(VENV)/.installed
	$(PYTHON) -m venv $(VENV)/oldest
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(VENV)/oldest/versions.txt
	$(VENV)/oldest/bin/pip install --quiet --constraint $(VENV)/oldest/versions.txt --editable . \
		hypothesis jsonschema psutil pytest pytest-xdist
	touch $@

# ml-compiler-opt is only a peer to test against, and its own pins would replace TensorFlow.
$(VENV)/.installed-test: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python ml-compiler-opt
	touch $@
