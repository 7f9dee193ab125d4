# Each target sets up what it needs in .venv. The machine needs only Python 3.11 and make.

PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
TORCH := torch==2.13.0
PYTEST := $(BIN)/python -m pytest -q -n $(or $(JOBS),4) --dist worksteal

# uv is several times quicker, but does not read pip's settings.
install = UV_NATIVE_TLS=1 $(BIN)/uv pip install -q --python $(BIN)/python -c requirements.lock $(1) \
	|| $(BIN)/pip install -q -c requirements.lock $(1)

.PHONY: demo test test-slow test-gpu lint torch bench drill screenshots lock

demo: .venv/has-mxnet
	@if $(BIN)/python -c 'import numpy; numpy.bool = bool; import mxnet' 2>/dev/null; then \
		$(BIN)/rankwatch demo $(ARGS); \
	else \
		echo "MXNet cannot run here (it needs Linux, libgomp1 and libquadmath0), so the demo uses PyTorch."; \
		$(MAKE) -s torch && $(BIN)/rankwatch demo --framework torch $(ARGS); \
	fi

test: .venv/has-tools
	$(PYTEST) -m "not slow and not gpu" $(ARGS)

test-slow: .venv/has-tools
	$(PYTEST) -m slow $(ARGS)

test-gpu: .venv/has-tools torch
	$(BIN)/python -m pytest -q tests/gpu $(ARGS)

lint: .venv/has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict rankwatch
	$(BIN)/lint-imports

torch: .venv/has-rankwatch
	$(BIN)/pip install -q --no-compile $(TORCH)

bench: .venv/has-tools .venv/peers
	$(BIN)/python -m benchmarks $(ARGS)

drill: .venv/has-tools torch
	$(BIN)/python -m benchmarks.drill $(ARGS)

screenshots: .venv/has-tools
	$(BIN)/python -m screenshots.make $(ARGS)

lock: .venv/has-tools
	UV_NATIVE_TLS=1 $(BIN)/uv pip compile -q pyproject.toml --extra dev --extra mxnet --no-header --no-annotate -o requirements.lock

.venv/has-rankwatch: pyproject.toml requirements.lock
	@echo "Setting up .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install -q --disable-pip-version-check -c requirements.lock uv
	@$(call install,-e .)
	@touch $@

.venv/peers: | .venv/has-rankwatch
	@$(call install,--target $@ tensorboard)

.venv/has-mxnet: .venv/has-rankwatch
	@$(call install,-e '.[mxnet]') || echo "MXNet has no wheel for this machine."
	@touch $@

.venv/has-tools: .venv/has-mxnet
	@$(call install,-e '.[dev]')
	@touch $@
