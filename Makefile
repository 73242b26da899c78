PYTHON ?= python3
BIN := .venv/bin
PACKAGES := $(foreach name,kernels agent orchestrator dashboard migrations,-p benchfleet.$(name))

.PHONY: run install test test-full lint aarch64 cuda

run: install
	@$(BIN)/benchfleet run

install: .venv/installed

test: install
	$(BIN)/pytest -n 2

test-full: install
	$(BIN)/pytest -n 2 -m ''

# mypy and import-linter cannot follow the folders' mapping, so they go through a link.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .venv/src && ../bin/mypy --config-file ../../pyproject.toml $(PACKAGES)
	cd .venv/src && ../bin/lint-imports ../../pyproject.toml

# PyTorch and Triton, for the tests of the native GPU back end. They need no GPU.
cuda: install
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[cuda]'

# An emulated aarch64 Python for the ARM tests. Needs Debian on x86_64, with qemu-user-static.
aarch64: .venv/aarch64/python

.venv/aarch64/python: constraints.txt | install
	$(BIN)/python tests/support/build_aarch64_python.py .venv/aarch64

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "benchfleet needs Python 3.11 or later, not %d.%d. Name another: make PYTHON=python3.12" % sys.version_info[:2])'
	@echo "Installing into .venv" >&2
	@# Debian's Python without python3-venv can make an environment, but cannot put pip in it.
	@$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@mkdir -p .venv/src && ln -sfn ../.. .venv/src/benchfleet
	@touch $@
