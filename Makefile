ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
INSTALLED := .venv/.installed

.PHONY: demo test lint install reference

demo: $(INSTALLED)
	$(BIN)/ssae run word-problems --limit 300 -o runs/demo --init math-small \
		--minutes 4 --epochs 2 --min-updates 0 --warmup-updates 10 --learning-rate 5e-4 \
		--sparsity-weight 0.02 --probe-steps 1500

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

reference: $(INSTALLED)
	$(BIN)/python tools/reference.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile -c constraints.txt -e ".[dev]"
	touch $@
