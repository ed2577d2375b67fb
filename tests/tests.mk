# Tests, lint, the throw-away servers, the demo and the benchmark. Included by the Makefile.

.PHONY: test test-programs test-unit test-system up down demo bench format
.PHONY: lint lint-format lint-tidy lint-python lint-shell

# The flavours that `make test` goes through.
TEST_FLAVORS ?= release asan
# System tests mostly wait for servers, so more of them than cores can run at once.
PYTEST_ARGS ?= --numprocesses=4
BENCH_ARGS ?=

VENV := build/venv
PYTHON := PYTHONPATH=tests $(VENV)/bin/python
SERVICES := PYTHONPATH=tests python3 -m services
# Compiles on every core unless the caller has chosen a number of jobs.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,--jobs=$(shell nproc))

$(VENV)/installed: tests/requirements.txt | packages-python
	@echo "Installing the Python test tools into $(VENV)"
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# Tests

UNIT_SOURCES := $(wildcard tests/unit/*.c tests/unit/*/*.c)
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(OUT)/obj/%.o)
UNIT_PREPROCESS = -Itests/unit $(shell pkg-config --cflags check)

$(UNIT_OBJECTS): PREPROCESS += $(UNIT_PREPROCESS)
$(UNIT_OBJECTS): WARNINGS := $(filter-out -Wconversion,$(WARNINGS))
$(UNIT_OBJECTS): | packages-unit

$(OUT)/unit: $(UNIT_OBJECTS) $(OBJECTS)
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(LINK) $(shell pkg-config --libs check)

test:
	@set -e; for flavor in $(TEST_FLAVORS); do \
	    echo "== Testing the $$flavor build"; \
	    $(MAKE) $(PARALLEL) FLAVOR=$$flavor test-programs; \
	    $(MAKE) --no-print-directory FLAVOR=$$flavor test-unit; \
	    $(MAKE) --no-print-directory FLAVOR=$$flavor test-system; \
	done

test-programs: $(OUT)/outboxd $(OUT)/unit

test-unit: $(OUT)/unit
	$(OUT)/unit

test-system: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m pytest --outboxd=$(OUT)/outboxd $(PYTEST_ARGS)

# Servers

up: | packages-services
	@$(SERVICES) up build/services.env

down:
	@$(SERVICES) down build/services.env

demo: $(OUT)/outboxd $(VENV)/installed | packages-services
	@$(PYTHON) scripts/demo.py $(OUT)/outboxd

$(OUT)/ceiling: $(OUT)/obj/tests/bench/ceiling.o
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(shell pkg-config --libs libpq)

bench: $(OUT)/outboxd $(OUT)/ceiling $(VENV)/installed | packages-services
	$(PYTHON) -m bench --outboxd=$(OUT)/outboxd --ceiling=$(OUT)/ceiling $(BENCH_ARGS)

# Lint

C_FILES = $(shell find $(wildcard src tests) -name '*.[ch]')
SHELL_FILES = .ci/run $(shell grep -rlIE '^.!.*\b(ba)?sh$$' scripts tests)
TIDY_TARGETS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
.PHONY: $(TIDY_TARGETS)

lint:
	@$(MAKE) $(PARALLEL) --keep-going --output-sync=target lint-format lint-python lint-shell lint-tidy

lint-format: | packages-lint
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)

lint-tidy: $(TIDY_TARGETS)

$(TIDY_TARGETS): tidy/%: | packages-build packages-unit packages-lint
	@echo clang-tidy $*
	@clang-tidy --quiet $* -- -fno-caret-diagnostics $(PREPROCESS) $(UNIT_PREPROCESS)

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/ruff format --quiet --diff
	$(VENV)/bin/mypy

lint-shell: | packages-lint
	shellcheck $(SHELL_FILES)

format: $(VENV)/installed | packages-lint
	@clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format --quiet
