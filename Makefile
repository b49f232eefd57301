# The version in .python-version, if it is installed: h5py has no build for a later one.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# "lowest-direct" installs the oldest versions that pyproject.toml allows.
RESOLUTION ?= highest

.PHONY: demo test check arm faults clean

demo: $(VENV)/demo.installed
	$(BIN)/python examples/quickstart.py

test: $(VENV)/test.installed
	PATH="$(BIN):$$PATH" ci/test.sh

check: $(VENV)/lint.installed
	PATH="$(BIN):$$PATH" ci/lint.sh
	PATH="$(BIN):$$PATH" ci/test-other-cpus.sh
	PATH="$(BIN):$$PATH" ci/wheel.sh

# The kernel tests on an emulated ARM CPU, which is slow; TESTS selects some by name.
arm: $(VENV)/uv.installed
	PATH="$(BIN):$$PATH" ci/test-arm.sh -k "$(TESTS)"

# The long fault trials; TRIALS selects some by name, and REPEATS shortens the kills. A few need root.
faults: $(VENV)/test.installed
	PATH="$(BIN):$$PATH" ci/test.sh -s ci/faults -k "$(TRIALS)"

clean:
	rm -rf $(VENV) .venv-arm output

# uv, because it is quick and can install the lowest versions.
$(VENV)/uv.installed:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.14"
	touch $@

demo_needs := --editable ".[plot]"
test_needs := --editable ".[all]" --group test
lint_needs := $(test_needs) --group lint

$(VENV)/%.installed: pyproject.toml $(VENV)/uv.installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --resolution $(RESOLUTION) $($*_needs)
	touch $@
