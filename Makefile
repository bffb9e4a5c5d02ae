PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test test-oldest lint bench figures

run: $(READY)
	$(BIN)/python reinforce_with_baseline.py
	$(BIN)/python render_cartpole_baseline.py --episodes 500 --seed 0

test: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

# Each >= of pyproject.toml's dependencies becomes ==. That torch is a download of gigabytes.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	sed -n 's/^    "\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-oldest/versions.txt
	.venv-oldest/bin/pip install --quiet -r .venv-oldest/versions.txt ipykernel nbclient pytest-xdist
	.venv-oldest/bin/python -m pytest --numprocesses auto --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks.speed

figures: $(READY)
	$(BIN)/python -m benchmarks.figures

$(READY): requirements.txt requirements-dev.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt
	touch $@
