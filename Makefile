PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test conformance bench lint docs dist browser drivers chromium glslang

demo: $(VENV)/.models drivers
	$(BIN)/python examples/classify.py $(if $(IMAGE),"$$IMAGE")

test: $(VENV)/.test drivers
	$(BIN)/python -m pytest -n 2 --dist worksteal -q --ignore=tests/conformance

conformance: $(VENV)/.conformance drivers chromium glslang
	$(BIN)/python -m pytest -n 2 --dist worksteal -q --durations=10 tests/conformance

bench: $(VENV)/.browser drivers chromium
	$(BIN)/python -m benchmarks

# mypy cannot follow setuptools' mapping of three folders to one package, so it gets a copy laid out as one.
lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -Rp engine build/typed/twinshade && cp -Rp backends shared build/typed/twinshade/
	cd build/typed && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p twinshade

# The site keeps the repository's layout, so one link serves both.
docs: $(VENV)/.docs
	rm -rf build/manual && mkdir -p build/manual/examples
	cp -R README.md CONTRIBUTING.md LICENSE docs build/manual && cp examples/*.py build/manual/examples
	$(BIN)/zensical build --clean --strict

dist: $(VENV)/.dist
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/twine check --strict dist/*

browser: node_modules/.installed chromium
	npm run --silent check

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	@touch $@

chromium:
	@sh scripts/program.sh chromium chromium chromium-browser google-chrome

glslang:
	@sh scripts/program.sh glslang-tools glslangValidator

drivers:
	@sh scripts/drivers.sh

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
