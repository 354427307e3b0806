PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# A folder of CIFAR-100 Parquet files, for the benchmarks that can use real images.
CIFAR100 ?=
# A folder that holds adult/, banking77/, hospital/, housing/, cifar100/, mnist/ and outputs/, for the benchmarks on real data.
DATA ?=

.PHONY: install demo test test-faults lint docs bench bench-commands bench-cluster bench-others bench-gate bench-check bench-attacks test-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt torch
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/shadowgraph demo --out demo-run

# Two files at a time, with one thread each: idle threads of the maths libraries would spin.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-faults: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/site
	cp build/site/README.html build/site/index.html

bench: install
	$(BIN)/python -m tests.benchmarks.training

bench-commands: install
	$(BIN)/python -m tests.benchmarks.commands $(DATA)
	$(BIN)/python -m tests.benchmarks.scoring $(DATA)

bench-others: install
	$(BIN)/python -m tests.benchmarks.scraping
	$(BIN)/python -m tests.benchmarks.matching $(CIFAR100)

bench-cluster: install
	$(BIN)/python -m tests.benchmarks.cluster
	$(BIN)/python -m tests.benchmarks.cluster_scoring
	$(BIN)/python -m tests.benchmarks.cluster_records

bench-gate: install
	$(BIN)/python -m tests.benchmarks.gate $(DATA) build/gate
	$(BIN)/python -m tests.benchmarks.practice $(DATA) build/practice
	$(BIN)/python -m tests.benchmarks.no_test_file $(DATA) build/no-test-file

bench-check: install
	$(BIN)/python -m tests.benchmarks.check_power $(DATA)
	$(BIN)/python -m tests.benchmarks.replicas $(DATA)

bench-attacks: install
	$(BIN)/python -m tests.benchmarks.time_to_power $(DATA)
	$(BIN)/python -m tests.benchmarks.quick_curve $(DATA) build/quick-curve
	$(BIN)/python -m tests.benchmarks.views $(DATA)/cifar100
	$(BIN)/python -m tests.benchmarks.attacks $(DATA)/cifar100
	$(BIN)/python -m tests.benchmarks.attacks $(DATA)/mnist
	$(BIN)/python -m tests.benchmarks.exposure $(DATA)
	$(BIN)/python -m tests.benchmarks.claims

# Checks and times the GPU path. It needs only torch, numpy and pytest, so it installs nothing.
GPU_PYTHON = $(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON))
test-gpu:
	$(GPU_PYTHON) -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "torch sees no GPU.")'
	PYTHONPATH=lib $(GPU_PYTHON) -m pytest --confcutdir tests/engine tests/engine
	PYTHONPATH=lib $(GPU_PYTHON) -m tests.benchmarks.training --full --rounds 1
