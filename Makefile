PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Which tests to run. With MARKS= it is all of them.
MARKS ?= not slow
# The newest shap and shapiq need Python 3.12 or later.
BENCH_PYTHON ?= $(PYTHON)
# The oldest versions have wheels only for the oldest Python.
LOWEST_PYTHON ?= python3.11
LOWEST_VENV ?= .venv-lowest

# An environment is marked with its Python's version, so that asking for another Python makes it anew.
PRINT_VERSION = import sys; print(*sys.version_info[:2], sep=".")
PYTHON_VERSION := $(shell $(PYTHON) -c '$(PRINT_VERSION)')
CREATED = $(VENV)/.python-$(PYTHON_VERSION)

.PHONY: demo test test-lowest lint bench bench-flaws keys pictures snapshots

demo: $(VENV)/.base
	$(BIN)/reportgen build specs/bike.yaml

test: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist loadfile -m "$(MARKS)"

# Holds the lower bounds in pyproject.toml to the truth.
test-lowest: $(LOWEST_VENV)/.ready
	$(LOWEST_VENV)/bin/pytest -n 2 --dist loadfile tests/schema tests/data tests/models tests/methods/shapley/test_shortcuts*.py tests/methods/shapley/test_trees*.py tests/methods/shapley/test_margins.py tests/engine
	$(LOWEST_VENV)/bin/reportgen build specs/species.yaml --no-cache --out $(LOWEST_VENV)/report

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv-bench/.ready
	.venv-bench/bin/python -m benchmarks

bench-flaws: .venv-bench/.ready .venv-deepchecks/.ready
	.venv-bench/bin/python -m benchmarks.flaws --deepchecks .venv-deepchecks/bin/python

keys: $(VENV)/.test
	$(BIN)/python docs/keys.py

pictures: $(VENV)/.test
	$(BIN)/python docs/pictures.py

snapshots: $(VENV)/.test
	REWRITE_SNAPSHOTS=1 $(BIN)/pytest tests/present/test_pages.py -k snapshot

$(CREATED):
	@[ -n "$(PYTHON_VERSION)" ] || { echo "Cannot run $(PYTHON)."; exit 1; }
	if [ -f $(VENV)/pyvenv.cfg ] && [ "$$($(BIN)/python -c '$(PRINT_VERSION)')" != $(PYTHON_VERSION) ]; then rm -r $(VENV); fi
	[ -x $(BIN)/pip ] || $(PYTHON) -m venv $(VENV)
	touch $@

$(VENV)/.base: pyproject.toml $(CREATED)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

$(LOWEST_VENV)/.ready: pyproject.toml
	$(LOWEST_PYTHON) -m venv $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/pip install --quiet uv
	$(LOWEST_VENV)/bin/uv pip install --quiet --compile-bytecode --python $(LOWEST_VENV) --upgrade --resolution lowest-direct --editable '.[test]'
	touch $@

.venv-bench/.ready: pyproject.toml benchmarks/requirements.txt
	@$(BENCH_PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 12) and "Run: make bench BENCH_PYTHON=python3.12")'
	$(BENCH_PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable '.[trees]' --requirement benchmarks/requirements.txt
	touch $@

# deepchecks runs only with these older releases, whose wheels need the oldest Python.
.venv-deepchecks/.ready:
	$(LOWEST_PYTHON) -m venv .venv-deepchecks
	.venv-deepchecks/bin/pip install --quiet deepchecks==0.19.1 scikit-learn==1.5.2 numpy==1.26.4 pandas==2.1.4 scipy==1.13.1 category_encoders==2.6.4 setuptools==65.5.0
	touch $@
