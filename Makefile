PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv
# The folder of requirements.txt and requirements-dev.txt.
PINS ?= .
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-cold check bench pins

demo: $(VENV)/installed
	$(BIN)/milliner demo --port $(PORT)

# Three processes suit two cores too, since tests of servers spend much of their time waiting.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile
# These start from nothing: they install, deploy, follow the manual or compile every kernel.
COLD := tests/deploy/test_topology.py tests/test_installed.py tests/test_docs.py \
	tests/milliner/test_demo.py tests/models/jit/test_cache.py \
	tests/service/process/test_kernel_cache.py tests/training/pipeline/test_rehearsal.py

test: $(VENV)/installed-dev
	$(PYTEST) $(addprefix --ignore=,$(COLD))

test-cold: $(VENV)/installed-dev
	$(PYTEST) $(COLD)

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One suite: make bench SUITE=serving. With none, all are run and their results are stored.
bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks $(SUITE)

# Brings the pins into line with pyproject.toml. In an empty folder they are the newest. Needs uv.
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:
	$(PIN) --all-extras pyproject.toml -o $(PINS)/requirements.txt
	$(PIN) --group dev --constraint $(PINS)/requirements.txt -o $(PINS)/requirements-dev.txt

$(VENV)/installed: pyproject.toml $(PINS)/requirements.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Milliner needs Python 3.11 to 3.14: make PYTHON=python3.14")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --constraint $(PINS)/requirements.txt --editable .
	@touch $@

$(VENV)/installed-dev: $(VENV)/installed $(PINS)/requirements-dev.txt
	$(INSTALL) --requirement $(PINS)/requirements.txt --requirement $(PINS)/requirements-dev.txt
	@touch $@
