# Every target sets up what it needs in .venv. PYTHON_FOR_VENV chooses the interpreter.
PYTHON_FOR_VENV ?= python3
VENV ?= .venv
PYTHON := $(VENV)/bin/python
CORE_SOURCES := CMakeLists.txt $(shell find skmlp/_engine/kernels -type f)
WORKERS ?= 2
# For `same-bits`: the commit to compare with, and a pattern for the names of the cases.
BASE ?= main
CASES ?=

.PHONY: test test-fast lint same-bits demo docs dist test-oldest test-cuda bench-env clean

test: lint
	$(PYTHON) -m pytest -q -n $(WORKERS) --dist loadfile

test-fast: $(VENV)/.test
	$(PYTHON) -m pytest -q -n $(WORKERS) --dist loadfile -m "not slow"

lint: $(VENV)/.test
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(VENV)/bin/lint-imports

SAME_BITS = PATH="$(abspath $(VENV))/bin:$$PATH" PYTHONPATH=tests $(PYTHON) -P -m same_bits
BASE_RECORD = build/same-bits/$(shell git rev-parse --short "$(BASE)").pickle

same-bits: $(VENV)/.test
	$(MAKE) $(BASE_RECORD)
	$(MAKE) $(VENV)/.test
	$(SAME_BITS) compare $(BASE_RECORD) -k "$(CASES)"

# The base takes this tree's place in the environment for a while, so both meet the same libraries.
build/same-bits/%.pickle: pyproject.toml $(wildcard tests/same_bits/*.py) tests/deploy/tables.py
	mkdir -p build/same-bits/$*
	git archive $* | tar -x -C build/same-bits/$*
	rm -f $(VENV)/.core $(VENV)/.test
	$(PYTHON) -m pip install -q --no-deps --force-reinstall build/same-bits/$*
	$(SAME_BITS) record $@

demo: $(VENV)/.core
	$(PYTHON) -m pip install -q pandas
	$(PYTHON) examples/raw_table.py

docs: $(VENV)/.docs
	NO_MKDOCS_2_WARNING=1 $(PYTHON) -m mkdocs build --strict

dist: $(PYTHON)
	$(PYTHON) -m pip install -q build
	$(PYTHON) -m build

# Without a GPU every one of these tests would skip, and so pass.
test-cuda: $(VENV)/.test
	$(PYTHON) -c "from skmlp._engine.torch_backend import check_device; check_device('cuda')"
	$(PYTHON) -m pytest -q -m cuda

# The oldest releases that pyproject.toml admits. Tests of the optional extras skip there.
test-oldest:
	$(PYTHON_FOR_VENV) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install -q -e . "scikit-learn==1.6.0" "numpy==1.26.*" \
		"scipy==1.11.*" "threadpoolctl==3.5.0" "joblib==1.3.*" "pandas==2.1.*" "polars==1.10.*" \
		"pyarrow<18" "matplotlib==3.7.*" hypothesis pytest pytest-xdist
	.venv-oldest/bin/python -m pytest -q -n $(WORKERS) --dist loadfile

bench-env: $(VENV)/.bench

$(PYTHON):
	$(PYTHON_FOR_VENV) -m venv $(VENV)

# An editable install: Python changes count at once, and the core is rebuilt when its sources change.
$(VENV)/.core: pyproject.toml $(CORE_SOURCES) | $(PYTHON)
	$(PYTHON) -m pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: pyproject.toml $(CORE_SOURCES) | $(PYTHON)
	$(PYTHON) -m pip install -q -e ".[$*]"
	touch $@ $(VENV)/.core

clean:
	rm -rf build dist site $(VENV) .venv-oldest

include native.mk
