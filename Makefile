PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEV_INSTALLED := .venv/dev-installed

.PHONY: run test slow browser lint stubs bench simulate crashes damage failover fuzz mutate

run: $(INSTALLED)
	@exec $(BIN)/lull-node start --dev $(ARGS)

# The tests start hundreds of processes, which must not each compile the source again.
test: $(DEV_INSTALLED)
	@$(BIN)/python -m compileall -q chain node wallet
	$(BIN)/pytest -n 3 --ignore tests/browser -m "not slow" $(ARGS)

slow: $(DEV_INSTALLED)
	$(BIN)/pytest -n 3 -m slow $(ARGS)

browser: $(DEV_INSTALLED)
	$(BIN)/pytest -n 2 tests/browser $(ARGS)

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy wallet/blocking/*.py
	$(BIN)/lint-imports

stubs: $(DEV_INSTALLED)
	$(BIN)/python -m tests.stubs

bench: $(DEV_INSTALLED)
	$(BIN)/python -m tests.benchmarks $(ARGS)

simulate: $(DEV_INSTALLED)
	$(BIN)/python -m tests.simulation $(ARGS)

crashes: $(DEV_INSTALLED)
	$(BIN)/pytest tests/end_to_end/test_crashes.py --kills 200 --timeout 0 $(ARGS)

damage: $(DEV_INSTALLED)
	$(BIN)/python -m tests.damage $(ARGS)

failover: $(DEV_INSTALLED)
	$(BIN)/python -m tests.node.mirror $(ARGS)

fuzz: $(DEV_INSTALLED)
	$(BIN)/pytest tests/fuzz --hypothesis-profile long --timeout 0 -n 2 $(ARGS)

mutate: $(DEV_INSTALLED)
	$(BIN)/python -m tests.mutation $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else \
		"Lull needs Python 3.11 or newer. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(DEV_INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(INSTALLED)
