# PYTHON_VERSION=3.13, KUBERNETES=1.30 and CONTAINERD=1.6 choose other versions.
PYTHON_VERSION ?=
KUBERNETES ?= 1.34
CONTAINERD ?=
VERSIONS := TEST_KUBERNETES=$(KUBERNETES) TEST_CONTAINERD=$(CONTAINERD)
VENV := .venv$(PYTHON_VERSION)
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The tests mostly wait, so five sandboxes fit on two cores. Tests are handed out one by one, the slow ones first.
WORKERS ?= 5
IN_PARALLEL := -n $(WORKERS) --dist load --maxschedchunk 1
KILLS ?= 100

.DELETE_ON_ERROR:
.PHONY: demo example test thorough quick lint bench bench-busy soak runtimes matrix compatibility reference

$(READY): pyproject.toml constraints.txt
	scripts/make-venv.sh $(VENV) $(PYTHON_VERSION)
	touch $@

reports/shop.tar: examples/shop/build_images.py | $(READY)
	mkdir -p reports
	$(BIN)/python $< $@

# A real nginx loses requests in a rollout, and with the fix that the run names it loses none.
WITH_THE_SHOP := --load reports/shop.tar --apply examples/shop/chart
demo: $(READY) reports/shop.tar
	@$(BIN)/python -m compileall -q chaoskube_faults proxies
	PATH="$(abspath $(BIN)):$$PATH" chaoskube-faults sandbox exec $(WITH_THE_SHOP) \
		--values examples/shop/small.yaml examples/shop/demo.sh

# The same as two CI jobs would see it: the first fails with exit code 1, and its advice makes the second pass.
SHOP := $(BIN)/chaoskube-faults run --sandbox $(WITH_THE_SHOP) examples/shop/rollout.yaml
example: $(READY) reports/shop.tar
	$(SHOP) --report-dir reports/as-it-is; test $$? = 1
	$(SHOP) --report-dir reports/with-a-pause --values examples/shop/pre-stop.yaml

# Compiled first: where PYTHONDONTWRITEBYTECODE is set, each of some hundred commands would compile it anew.
test: lint
	$(BIN)/python -m compileall -q chaoskube_faults proxies
	$(VERSIONS) $(BIN)/pytest $(IN_PARALLEL) -m "not (thorough or compatibility)"

thorough: $(READY)
	$(VERSIONS) $(BIN)/pytest $(IN_PARALLEL) -m thorough

quick: lint
	$(BIN)/pytest -n 2 -m "not (shared_sandbox or own_sandbox or tools)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy chaoskube_faults proxies
	$(BIN)/lint-imports

# ONLY="throttle probes" chooses some.
bench: $(READY)
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ONLY)

# The proof of the real programs, ten times over with every core kept busy.
bench-busy: $(READY)
	PYTHONPATH=tests $(BIN)/python -m benchmarks busy

soak: $(READY)
	TEST_KILLS=$(KILLS) $(VERSIONS) $(BIN)/pytest $(IN_PARALLEL) -k test_a_kill_at_a_random_moment tests/faults

# All that depends on the runtime: registry faults, eviction, and finding its files.
ON_EACH_RUNTIME := tests/registry tests/sandbox/test_runtime.py
runtimes: $(READY)
	for containerd in $(or $(CONTAINERD),1.6 1.7 2); do \
		TEST_KUBERNETES=$(KUBERNETES) TEST_CONTAINERD=$$containerd $(BIN)/pytest $(IN_PARALLEL) $(ON_EACH_RUNTIME) || exit; done

matrix: runtimes
	for python in 3.12 3.13 3.14; do for kubernetes in 1.30 1.34; do \
		$(MAKE) test thorough PYTHON_VERSION=$$python KUBERNETES=$$kubernetes || exit; done; done

compatibility: $(READY)
	$(BIN)/pytest -m compatibility

reference: $(READY)
	$(BIN)/python scripts/reference.py > docs/reference.md
	$(BIN)/python scripts/schema.py
