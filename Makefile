PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint install

demo: $(INSTALLED)
	mkdir -p runs
	$(BIN)/python -m ssae.traces.planted runs/planted.jsonl --count 600
	$(BIN)/ssae run runs/planted.jsonl -o runs/demo --minutes 5 --explain-minutes 1 --probe-steps 500

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile -c constraints.txt -e ".[dev]"
	touch $@
