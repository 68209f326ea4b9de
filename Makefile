PYTHON ?= python3
# The releases that the tests are run with.
TORCH ?= torch==2.13.0
TORCHVISION ?= torchvision==0.28.0
BIN := .venv/bin

.PHONY: demo test test-lowest benchmark api-reference browsers

demo: .venv/installed
	$(BIN)/modeltell scan examples/model-written
	$(BIN)/modeltell demo

test: .venv/installed-dev browsers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-lowest:
	$(PYTHON) -m scripts.check_lowest_versions

benchmark: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks $(DATA)

api-reference: .venv/installed
	$(BIN)/python -m scripts.api_reference

# The web tests need Chromium, Firefox and curl. Only root gets them installed; others are told to.
browsers:
	@{ command -v chromium && command -v curl && { command -v firefox-esr || command -v firefox; }; } >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium curl firefox-esr fonts-liberation; } \
		|| { echo "Install Chromium, Firefox and curl with your package manager, then run make again." >&2; exit 1; }

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev,torch,faces,ray]" "$(TORCH)"
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target .venv/timm timm "$(TORCHVISION)"
	touch $@
