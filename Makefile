PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MODULES := $(patsubst %/CMakeLists.txt,%,$(wildcard */CMakeLists.txt))
# Without a screen, the desktop gets a virtual one.
SCREEN := $(if $(DISPLAY)$(filter Darwin,$(shell uname)),,xvfb-run -a -s "-screen 0 1600x1000x24")

.PHONY: demo test lint test-desktop benchmark benchmark-desktop wheel

demo: $(VENV)/installed
	$(BIN)/organmotion demo --out build/demo --overwrite

test: $(VENV)/installed
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-desktop: SCRIPT = Desktop/run.py
benchmark-desktop: SCRIPT = Benchmarks/panels.py
test-desktop benchmark-desktop:
	$(if $(SLICER),,$(error Say where Slicer is: make $@ SLICER=<executable>))
	ORGANMOTION_TESTS="$(ARGS)" SLICER_BACKGROUND_THREAD_PRIORITY=0 $(SCREEN) "$(SLICER)" --testing --no-splash \
		--additional-module-paths $(foreach module,$(MODULES),"$(CURDIR)/$(module)") \
		--python-script "$(CURDIR)/Testing/$(SCRIPT)"

benchmark: $(VENV)/peers
	$(BIN)/python Testing/Benchmarks/run.py $(ARGS)

wheel: $(VENV)/installed
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

$(VENV)/peers: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev,peers]"
	touch $@

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
