PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo check bench reference trainers compat compat-oldest compat-newest compat-conda

demo: .venv/has-test
	$(BIN)/python -W "ignore:No ccache found" -m examples.digits_stock_loader
	$(BIN)/python -W "ignore:No ccache found" -m examples.digits

# pytest runs the typing suite on all four checkers, and stubtest.
check: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/pyright --pythonpath $(BIN)/python src
	$(BIN)/pytest -q

bench: .venv/has-bench
	$(BIN)/python -W ignore -m benchmarks $(ARGS)

# pdoc sees the lazy names only once they have been imported.
reference: .venv/has-dev
	$(BIN)/python -W ignore -c "from paddle_collate import *; from pdoc.__main__ import cli; cli()" \
		paddle_collate --docformat google --no-show-source -o site

# PaddleFormers pins other versions, so it gets an environment of its own.
trainers:
	$(PYTHON) -m venv .compat/trainers
	.compat/trainers/bin/pip install -q -e ".[trainers]"
	.compat/trainers/bin/pytest -q tests/project/test_trainers.py

# The oldest and the newest versions that the package supports.
OLDEST_PYTHON ?= python3.10
NEWEST_PYTHON ?= python3.13
compat: compat-oldest compat-newest compat-conda

compat-oldest:
	$(call test_on,$(OLDEST_PYTHON),oldest,numpy==1.26.0 "pyarrow<22" "protobuf<7" paddlepaddle==3.0.0 typing-extensions==4.13.0 rich==13.0.0 threadpoolctl==3.5.0)

compat-newest:
	$(call test_on,$(NEWEST_PYTHON),newest,)

# conda-forge builds Python against an old libc, so its os module lacks some calls.
compat-conda:
	micromamba create -q -y -p $(CURDIR)/.compat/conda-forge -c conda-forge --override-channels python=3.12
	$(call test_on,.compat/conda-forge/bin/python,conda,)

define test_on
	$(1) -m venv .compat/$(2)
	.compat/$(2)/bin/pip install -q -e ".[test]" $(3)
	.compat/$(2)/bin/pytest -q -m "not checkers and not packaging"
endef

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
