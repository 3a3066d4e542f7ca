# PYTHON_VERSION=3.13 and KUBERNETES=1.30 choose another pair.
PYTHON_VERSION ?=
KUBERNETES ?= 1.34
VENV := .venv$(PYTHON_VERSION)
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test quick lint bench soak matrix reference

$(READY): pyproject.toml constraints.txt
	scripts/make-venv.sh $(VENV) $(PYTHON_VERSION)
	touch $@

demo: $(READY)
	$(BIN)/chaoskube-faults run --sandbox --as-expected experiments/slow-pull.json experiments/slow-pull-parallel.json

test: lint
	TEST_KUBERNETES=$(KUBERNETES) $(BIN)/pytest

quick: lint
	$(BIN)/pytest tests/unit

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy chaoskube_faults
	MYPYPATH=proxies $(BIN)/mypy --cache-dir .mypy_cache/proxies --explicit-package-bases proxies/*_addon.py
	$(BIN)/lint-imports
