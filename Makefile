PYTHON ?= python3
BIN = .venv/bin
PYTEST = $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile
EXTRA_TESTS = tests/search/gpu tests/dask tests/embed tests/tensorflow

.PHONY: demo test test-extras lint bench

demo: .venv/installed
	$(BIN)/nearkin demo

test: .venv/installed-test
	$(PYTEST) $(addprefix --ignore ,$(EXTRA_TESTS))

# Without a GPU, its kernels run in Triton's interpreter, for which PyTorch's CPU build is enough.
test-extras: .venv/installed-test .venv/installed-dask
	$(BIN)/pip install -q "torch==2.13.0" "triton==3.9.0" tensorflow-cpu transformers
	$(PYTEST) $(EXTRA_TESTS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.search

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
