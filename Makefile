PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEV := .venv/.ready-to-develop
CONDA ?= $(shell command -v micromamba || command -v conda)
LLAMA_SERVER ?= $(or $(shell command -v llama-server),runs/llama.cpp/bin/llama-server)

.PHONY: install quickstart test test-gpu lint bench bench-gpu

install: $(READY)

quickstart: $(READY)
	$(BIN)/toolload run quickstart --out runs/quickstart

test: $(DEV)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-gpu: $(DEV)
	$(BIN)/pytest -q -m gpu

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

# Evaluation is timed on the quickstart's last checkpoint.
bench: $(DEV) quickstart $(LLAMA_SERVER)
	$(BIN)/python -m toolload.scripts.bench.speed runs/quickstart/checkpoints/checkpoint-200 \
		$(addprefix --llama-server ,$(LLAMA_SERVER))

bench-gpu: $(READY)
	$(BIN)/python -m toolload.scripts.bench.gpu

runs/llama.cpp/bin/llama-server:
	@test -n "$(CONDA)" || { echo "Install micromamba or conda, or set LLAMA_SERVER to llama.cpp's server." >&2; exit 1; }
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/runs/llama.cpp --override-channels --channel conda-forge 'llama.cpp=*=cpu*'

# With no GPU, torch comes first and by version, so that an index that holds a CPU build of it can supply that.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	nvidia-smi -L >/dev/null 2>&1 || $(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

$(DEV): $(READY)
	$(BIN)/pip install --quiet --editable '.[dev,serving]'
	touch $@
