# make demo | test | extract | train | eval | bench. Each installs what it needs into .venv first.
#   make extract DATASET=ssv2_full [DATA_ROOT=...] [STORE=...] [ARGS="--backbone dinov2-small"]
#   make extract DATASET=jhmdb STAD=1    also caches DETR's queries, in the same pass
#   make train [DATASET=...] [RUN=...] [ARGS="--recipe paper"]

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONSTRAINTS ?= constraints.txt
INSTALL = $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)
TATS := $(BIN)/tats

DATA_ROOT ?= data/$(DATASET)
STORE ?= $(if $(DATASET),stores/$(DATASET))
RUN ?= $(if $(DATASET),runs/$(DATASET))
BENCHMARKS := ssv2_full ssv2_small kinetics ucf101 hmdb51 finegym jhmdb ucf101_24

quoted = '$(subst ','\'',$(1))'
home = $(if $(filter ~/%,$(firstword $(1))),"$$HOME"$(call quoted,$(subst ^~,,^$(1))),$(call quoted,$(1)))
option = $(if $(2),$(1) $(call home,$(2)))

.PHONY: setup dev demo test test-all test-lowest lint pytest extract train eval bench

# The strict editable install is a tree of links, so it is redone when a source file is added or removed.
SOURCES := $(sort $(filter-out build/%,$(wildcard *.py $(foreach kind,py json html js css,*/*.$(kind) */*/*.$(kind) */*/*/*.$(kind)))))
LINKED := $(VENV)/.linked-$(firstword $(shell echo $(CURDIR) $(filter-out tests/%,$(SOURCES)) | cksum))

setup: $(LINKED)

$(VENV)/.installed: setup.cfg $(CONSTRAINTS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) 'setuptools>=70.1' --editable .
	@touch $@

# Only the tests and the benchmarks need these. Installing them undoes the links.
$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) --editable '.[dev]'
	@rm -f $(VENV)/.linked-* && touch $@

dev: $(VENV)/.installed-dev
	@$(MAKE) --no-print-directory setup

$(LINKED): $(VENV)/.installed
	@$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable . --config-settings editable_mode=strict
	@rm -f $(VENV)/.linked-* && touch $@

demo: setup
	$(TATS) demo $(ARGS)
	@echo "Run 'source $(BIN)/activate' first, so that the shell finds tats."

# The scripts have no types, so of the type checker's findings only undefined names and missing imports count.
DENO := NO_COLOR=1 DENO_NO_UPDATE_CHECK=1 $(BIN)/deno
UNKNOWN_NAMES := 2304|2305|2307|2459|2552|2724|18004

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(DENO) lint
	$(DENO) fmt --check
	! $(DENO) check viewer 2>&1 | grep -A3 -E '^TS($(UNKNOWN_NAMES)) '
	$(BIN)/mypy -p tats -p benchmarks

test: SELECTED := -m "not slow"
test test-all: dev
	@$(MAKE) --no-print-directory --jobs 2 lint pytest SELECTED='$(SELECTED)'

# The tests start hundreds of processes, which should not each compile the source.
pytest: dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 3 --dist loadfile $(SELECTED) $(ARGS)

# The tests again, in an environment of their own with the lowest version of everything that setup.cfg allows.
test-lowest: build/lowest.txt
	$(MAKE) pytest VENV=build/lowest CONSTRAINTS=$<

build/lowest.txt: setup.cfg
	mkdir -p build && sed -nE '/^install_requires/,/^$$/s/^ +([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' $< > $@

extract: setup
	$(if $(DATASET),,$(error Name the data set: make extract DATASET=NAME reads data/NAME, or DATA_ROOT if given))
	$(TATS) $(if $(filter-out 0,$(STAD)),stad extract --tokens,extract) $(if $(filter $(BENCHMARKS),$(DATASET)),$(DATASET) --root) $(call home,$(DATA_ROOT)) --store $(call home,$(STORE)) $(ARGS)

train: setup
	$(TATS) train $(call option,--store,$(STORE)) $(call option,--run,$(RUN)) $(ARGS)

# Evaluates the run that `make train` wrote; where there is none, the training-free model.
STORE_RUN = runs/$(or $(DATASET),$(notdir $(patsubst %/,%,$(or $(STORE),$(dir $(firstword $(wildcard stores/*/tats-store.json)))))))
TRAINED_RUN = $(shell test -f $(call quoted,$(STORE_RUN))/settings.json && echo $(call quoted,$(STORE_RUN)))
eval: setup
	$(TATS) eval $(call option,--store,$(STORE)) $(call option,--run,$(if $(filter file,$(origin RUN)),$(TRAINED_RUN),$(RUN))) $(ARGS)

bench: dev
	$(BIN)/python -m benchmarks $(ARGS)
