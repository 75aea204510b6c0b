PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmark
.PRECIOUS: .venv/with-%

demo: .venv/installed
	$(BIN)/batten demo

test: .venv/with-test
	$(BIN)/pytest -n auto

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-docs
	$(BIN)/python docs/render_examples.py
	$(BIN)/mkdocs build --strict

benchmark: .venv/with-test
	$(BIN)/python benchmarks/run.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/with-%: .venv/installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
