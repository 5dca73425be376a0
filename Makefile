PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow bounds installs check api bench accuracy pins

demo: $(VENV)/.product
	mkdir -p out
	$(BIN)/valuecast fit examples/mountain_car.csv --reward reward --gamma 0.99 \
		--episode episode --time step --terminated terminated --truncated truncated \
		-o out/car.vcast --report out/car.html
	$(BIN)/valuecast predict out/car.vcast examples/mountain_car.csv -o out/values.csv
	@echo "The values are in out/values.csv, and the report is out/car.html"

test: $(VENV)/.tools
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: $(VENV)/.tools
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

# The tests, and then every mutation of every model file, with kernels that check each index.
bounds: export NUMBA_BOUNDSCHECK = 1
bounds: test test-slow
	$(BIN)/pytest -q -n 2 tests/fuzz --every-mutation

# Needs uv. Installs from a wheel and from git on each supported Python, and runs the main job.
installs:
	.ci/installs 3.14 3.15

check: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: $(VENV)/.product
	$(BIN)/python docs/make_api.py

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks --page benchmarks/results.md

accuracy: $(VENV)/.tools
	$(BIN)/python -m pip install -q -c requirements/bench.txt lightgbm
	$(BIN)/python -m benchmarks.accuracy $(DATA) $(CACHE:%=--cache %) --page docs/accuracy.md

# Needs uv. Run it after changing the dependencies in pyproject.toml.
pins:
	uv pip compile -q --upgrade --universal --no-header --no-annotate \
		pyproject.toml --group dev -o requirements/dev.txt
	uv pip compile -q --upgrade --universal --no-header --no-annotate \
		--group bench -c requirements/dev.txt -o requirements/bench.txt

$(VENV)/.product: .python-version pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c requirements/dev.txt -e .
	touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/python -m pip install -q -r requirements/dev.txt
	touch $@

# swifttd builds only with an older back end than it asks for, and needs a C++ compiler.
# Only mushroom-rl's features are timed, and they need none of its other dependencies.
$(VENV)/.peers: $(VENV)/.tools requirements/bench.txt
	$(BIN)/python -m pip install -q -r requirements/bench.txt -r requirements/torch.txt
	$(BIN)/python -m pip install -q --no-deps mushroom-rl==1.10.2
	$(BIN)/python -m pip install -q --no-build-isolation swifttd==0.2.2
	touch $@
