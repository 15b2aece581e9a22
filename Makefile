PYTHON ?= python3
BIN := .venv/bin
PORT ?= 8000
# More workers than two cores, since many tests wait for servers. Stealing keeps slow tests from queueing on one worker.
PYTEST_WORKERS ?= -n 4 --dist worksteal

.PHONY: install demo test lint conformance bench pins

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	touch $@

demo: install
	$(BIN)/python manage.py demo --port $(PORT)

# The second run repeats the tests that use Django's database, on a temporary PostgreSQL server.
test: .venv/.installed-dev
	$(BIN)/pytest -q $(PYTEST_WORKERS)
	TEST_DATABASE=postgresql $(BIN)/pytest -q $(PYTEST_WORKERS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance/.venv/.installed: conformance/requirements.txt
	$(PYTHON) -m venv --clear conformance/.venv
	conformance/.venv/bin/python -m pip install --quiet --no-deps --requirement $<
	touch $@

conformance/node_modules/.package-lock.json: conformance/package-lock.json
	npm ci --prefix conformance

# Requires Node.js 22 or later. CONFORMANCE="--only langgraph" runs one framework, and --save updates the captures.
conformance: .venv/.installed-dev conformance/.venv/.installed conformance/node_modules/.package-lock.json
	$(BIN)/python -m conformance $(CONFORMANCE)

# The full list takes about two hours. `make bench BENCH=peer_comparison` runs one.
BENCH ?= peer_comparison evaluation judging intake live scale commands airline assistant groundedness long_conversations \
	tokens intervals limits installation fairness faults
bench: .venv/.installed-dev
	set -e; for name in $(BENCH); do echo "## $$name"; $(BIN)/python -m benchmarks.$$name; done

# Requires uv. Run it after changing the version ranges in pyproject.toml.
pins:
	uv pip compile --quiet --universal --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --no-header --no-annotate pyproject.toml --extra dev -c requirements.txt -o requirements-dev.txt
	uv pip compile --quiet --universal --no-header --no-annotate conformance/requirements.in -o conformance/requirements.txt
