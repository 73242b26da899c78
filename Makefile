PYTHON ?= python3
BIN := .venv/bin
FOLDERS := kernels agent orchestrator dashboard migrations
PACKAGES := $(foreach name,$(FOLDERS),-p benchfleet.$(name))
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

.PHONY: run install test test-full bytecode lint aarch64 armv7 cuda

run: install
	@$(BIN)/benchfleet run

install: .venv/installed

test: bytecode
	$(PYTEST)

test-full: bytecode
	$(PYTEST) -m ''

# The tests start the command hundreds of times. Where Python writes no bytecode, each start would compile it.
bytecode: install
	@$(BIN)/python -m compileall -q $(FOLDERS)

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

# A board for qemu-system-arm, with BusyBox and dropbear. `make test-full` and the soak use it.
armv7: .venv/armv7/root

.venv/armv7/root: | install
	$(BIN)/python tests/support/build_armv7_board.py .venv/armv7

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "benchfleet needs Python 3.11 or later, not %d.%d. Name another: make PYTHON=python3.12" % sys.version_info[:2])'
	@echo "Installing into .venv" >&2
	@# Debian's Python without python3-venv can make an environment, but cannot put pip in it.
	@$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@mkdir -p .venv/src && ln -sfn ../.. .venv/src/benchfleet
	@touch $@
