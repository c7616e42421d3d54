PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint api benchmark lock

demo: $(INSTALLED)
	test -d demo || $(BIN)/muniment demo demo
	@echo
	$(BIN)/muniment -C demo why 01-014 year_built

# Many tests start the command line, which would compile itself each time where Python may write no bytecode.
# Many also wait for a server, so there is one more worker than there are cores.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

api: $(INSTALLED)
	$(BIN)/python scripts/api_reference.py docs/api.md

benchmark: $(INSTALLED) .rivals
	$(BIN)/python benchmarks/run.py --rivals .rivals/bin/python
	$(BIN)/python benchmarks/nation.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/nights.py
	PYTHONPATH=tests $(BIN)/python benchmarks/deltas.py
	$(BIN)/python benchmarks/erasure.py
	$(BIN)/python benchmarks/overlay.py
	$(BIN)/python benchmarks/joins.py
	$(BIN)/python benchmarks/citations.py
	PYTHONPATH=tests $(BIN)/python benchmarks/fetch.py
	PYTHONPATH=tests $(BIN)/python benchmarks/pipelines.py
	PYTHONPATH=tests $(BIN)/python benchmarks/shapes_of_work.py
	$(BIN)/python benchmarks/ledger.py
	$(BIN)/python benchmarks/tiles.py
	$(BIN)/python benchmarks/explorer.py

# followthemoney compiles PyICU, which needs a C++ compiler and libicu-dev.
.rivals: benchmarks/rivals.txt
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet --requirement $< || (rm -r $@; false)
	touch $@

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o requirements.lock

$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@
