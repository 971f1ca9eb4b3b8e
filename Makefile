PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BENCHMARKS ?= load formats mapping export remote bus groups link console

.PHONY: demo test lint reference bench simulate soak

demo: $(VENV)/.installed
	$(BIN)/python distribution/demo.py

test: $(VENV)/.developing
	$(BIN)/pytest -q -n 2 --dist loadgroup $(TESTS)

lint: $(VENV)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.installed
	mkdir -p docs/reference/xsd
	for name in unit $$(find components/sidings_components -name jbi.xml | xargs dirname | xargs -n1 basename); do \
	    $(BIN)/sidings schema $$name --markdown > docs/reference/$$name.md && \
	    $(BIN)/sidings schema $$name > docs/reference/xsd/$$name.xsd || exit 1; \
	done

# Runs them all, and fails if any target is missed.
bench: $(VENV)/.developing .bench/pandas/bin/python
	status=0; for name in $(BENCHMARKS); do \
	    options=$$([ $$name = load ] && echo --pandas-python .bench/pandas/bin/python); \
	    PYTHONPATH=tests $(BIN)/python tests/benchmarks/$$name.py $$options || status=1; \
	done; exit $$status

simulate: $(VENV)/.developing
	PYTHONPATH=tests $(BIN)/python -m simulator.simulation $(SEEDS)

soak: $(VENV)/.developing
	PYTHONPATH=tests $(BIN)/python tests/faults/soak.py $(SOAK)

$(VENV)/.installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c requirements-dev.txt -e .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

# Apart, so that Sidings is measured without it.
.bench/pandas/bin/python:
	$(PYTHON) -m venv .bench/pandas
	.bench/pandas/bin/pip install -q -c requirements-dev.txt pandas SQLAlchemy "psycopg[binary]" PyMySQL
