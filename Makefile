PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS=1
CORNERSTONE := test/writers/cornerstone

.PHONY: demo test lint test-install test-container weights

# Find the lesion in a simulated exam, and draw it.
demo: .venv/inference.stamp
	$(BIN)/cspca demo -o demo

test: lint $(CORNERSTONE)/node_modules
	$(ONE_THREAD) $(BIN)/pytest --numprocesses 2

lint: .venv/development.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck --external-sources *.sh container/*.sh .ci/run

# Build the wheel and the sdist, and use a plain install outside the checkout.
test-install: .venv/development.stamp
	$(BIN)/pytest test/system/test_install.py

# Build, run and export the CPU image under Podman and under Debian's Docker engine, with no image registry.
# It needs root, and the packages that .ci/run installs.
test-container: .venv/development.stamp
	$(BIN)/pytest test/system/test_image.py

# Make the starter model again, from the real exams, patches and labels in $(CSPCA_SHARED)/data.
CSPCA_SHARED ?= ../shared
weights: .venv/development.stamp
	$(BIN)/python -m cspca_training.starter "$(CSPCA_SHARED)/data" runs/starter weights

# OHIF's reader of DICOM SEG. Without npm its test is skipped.
$(CORNERSTONE)/node_modules: $(CORNERSTONE)/package-lock.json
	if command -v npm >/dev/null; then npm ci --prefix $(CORNERSTONE) --silent --ignore-scripts --no-audit; fi

# torch goes first, so that it is the release that is tested and not whichever is newest.
.venv/inference.stamp: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable .
	touch $@

.venv/development.stamp: .venv/inference.stamp
	$(PIP) --editable '.[dev]'
	touch $@
