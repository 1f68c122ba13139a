# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-napari lint

demo: .venv/has-all
	$(BIN)/voxopf demo

test: .venv/has-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

test-quick: .venv/has-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 -m "not slow"

# Needs xvfb-run and Mesa.
test-napari: .venv/has-test-napari
	VOXOPF_TEST_NAPARI=1 xvfb-run --auto-servernum $(BIN)/pytest tests/plugin

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
