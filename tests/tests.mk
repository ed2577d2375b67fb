# Tests, lint, the throw-away servers and the demo. Included by the Makefile.

.PHONY: test test-sanitizers test-programs test-unit test-system test-versions test-debezium test-frameworks
.PHONY: test-upgrade test-deb test-image simulate torture soak torture-sagas fuzz bench fixtures up down demo demo-saga format
.PHONY: lint lint-includes lint-format lint-tidy lint-python lint-shell

# System tests mostly wait for servers, so more of them than cores can run at once.
PYTEST_ARGS ?= --numprocesses=6
TORTURE_ARGS ?=
SIMULATE_ARGS ?= --events 100000000 --faults 1000000
FUZZ_SECONDS ?= 600

VENV := build/venv
PYTHON := PYTHONPATH=tests $(VENV)/bin/python
SERVICES := PYTHONPATH=tests python3 -m services
# Compiles on every core unless the caller has chosen a number of jobs.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,--jobs=$(shell nproc))

$(VENV)/installed: tests/requirements.txt | packages-python
	echo "Installing the Python test tools into $(VENV)"
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# Tests

UNIT_SOURCES := $(wildcard tests/unit/*.c tests/unit/*/*.c)
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(OUT)/obj/%.o)
UNIT_PREPROCESS = -Itests/unit $(shell pkg-config --cflags check)

$(UNIT_OBJECTS): PREPROCESS += $(UNIT_PREPROCESS)
$(UNIT_OBJECTS): WARNINGS := $(filter-out -Wconversion,$(WARNINGS))
$(UNIT_OBJECTS): | packages-unit

$(OUT)/unit: $(UNIT_OBJECTS) $(OBJECTS)
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(LINK) $(shell pkg-config --libs check)

# The simulation has a producer, a source, a clock and a log of its own.
SIMULATION_OBJECTS := $(patsubst %.c,$(OUT)/obj/%.o,$(wildcard tests/simulation/*.c))
CONTRACT_OBJECT := $(OUT)/obj/tests/contract/contract.o
SIMULATED := $(addprefix $(OUT)/obj/src/,sources.o kafka/producer.o kafka/latest.o \
    cursor/session.o cursor/queries.o cursor/fetch.o)

$(OUT)/simulation: $(SIMULATION_OBJECTS) $(CONTRACT_OBJECT) $(filter-out $(SIMULATED),$(OBJECTS))
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(LINK) \
	    -Wl,--wrap=clock_now,--wrap=clock_wall,--wrap=stop_wait,--wrap=log_line

$(OUT)/contract: $(CONTRACT_OBJECT) $(OUT)/obj/tests/contract/real.o $(OBJECTS)
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(LINK)

test:
	$(MAKE) $(PARALLEL) test-programs
	$(MAKE) --no-print-directory test-unit
	$(MAKE) --no-print-directory test-system

test-sanitizers:
	$(MAKE) --no-print-directory FLAVOR=asan test

test-programs: $(OUT)/outboxd $(OUT)/unit $(OUT)/simulation $(OUT)/contract

test-unit: $(OUT)/unit $(OUT)/simulation
	$(OUT)/unit
	$(OUT)/simulation --contract
	$(OUT)/simulation --events 1000000

simulate: $(OUT)/simulation
	$(OUT)/simulation $(SIMULATE_ARGS)

test-system: $(OUT)/outboxd $(OUT)/contract $(VENV)/installed | packages-services packages-man packages-shipping
	$(PYTHON) -m pytest --outboxd=$(OUT)/outboxd $(if $(filter release,$(FLAVOR)),,-m 'not slow') $(PYTEST_ARGS)

ifeq ($(FLAVOR),tsan)
$(OUT)/outboxd $(OUT)/unit $(OUT)/contract: $(OUT)/obj/tests/shims/c11_threads.o
endif

test-versions:
	+MAKE='$(MAKE)' scripts/test-versions $(VERSIONS)

torture: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m torture --outboxd=$(OUT)/outboxd $(TORTURE_ARGS)

torture-sagas: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m torture.bookings --outboxd=$(OUT)/outboxd $(TORTURE_ARGS)

# An hour in which no relay is restarted, so that a leak would show.
soak: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m torture --outboxd=$(OUT)/outboxd --events 1800000 --rate 500 --faults 400 \
	    --without kill_owner kill_both stop_owner crash_into_new_config $(or $(TORTURE_ARGS),--mode at_least_once)

LAST_RELEASE := 69c02c6

test-upgrade: $(OUT)/outboxd $(VENV)/installed | packages-services
	rm -rf build/previous && mkdir build/previous
	git archive $(LAST_RELEASE) | tar -x -C build/previous
	$(MAKE) $(PARALLEL) --silent -C build/previous FLAVOR=release
	$(PYTHON) -m pytest -p system.conftest --outboxd=$(OUT)/outboxd tests/upgrade $(UPGRADE_ARGS)

# These two fetch the real Debezium and real frameworks.
test-debezium: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m pytest --outboxd=$(OUT)/outboxd tests/system/wal/against_debezium.py $(DEBEZIUM_ARGS)

test-frameworks: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m pytest -p system.conftest --outboxd=$(OUT)/outboxd tests/frameworks $(FRAMEWORKS_ARGS)

# These two need root.
PACKAGE_TEST = $(PYTHON) -m pytest -p system.conftest --verbose --timeout=1200 $(PACKAGE_TEST_ARGS)

test-deb: deb $(VENV)/installed | packages-services packages-containers
	lintian --fail-on error,warning --display-info build/deb/*.changes
	$(PACKAGE_TEST) tests/packages/test_deb.py

test-image: $(VENV)/installed | packages-services packages-containers
	$(PACKAGE_TEST) tests/packages/test_image.py

# Saves what this version stores, for later versions to open. CONTRIBUTING.md says when.
SERIES := $(basename $(VERSION))

fixtures: $(OUT)/outboxd $(VENV)/installed | packages-services
	test -z "$$(git tag --list 'v$(SERIES).*')" || { echo "$(SERIES) is released: raise VERSION first." >&2; exit 1; }
	$(PYTHON) -m fixtures $(OUT)/outboxd tests/fixtures/$(SERIES)

# Benchmarks: BENCH_ARGS=--help lists the groups and options. Each tests/bench/tools/NAME.c is a program.

BENCH_TOOLS := $(patsubst tests/bench/tools/%.c,$(OUT)/bench/%,$(wildcard tests/bench/tools/*.c))

bench: $(OUT)/outboxd $(BENCH_TOOLS) $(VENV)/installed | packages-services
	$(PYTHON) -m bench --outboxd=$(OUT)/outboxd --tools=$(OUT)/bench $(BENCH_ARGS)

$(BENCH_TOOLS): $(OUT)/bench/%: $(OUT)/obj/tests/bench/tools/%.o
	mkdir -p $(@D)
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ -pthread -Wl,--as-needed $(shell pkg-config --libs libpq rdkafka)

# Fuzzing: tests/fuzz/NAME.c is a libFuzzer target that starts from the files in tests/fuzz/NAME-seeds.

FUZZ_RUNS := $(patsubst tests/fuzz/%.c,fuzz-%,$(wildcard tests/fuzz/*.c))
# pointer-overflow is off because glibc's obstack macros add to a null pointer.
FLAGS_fuzz := $(FLAGS_asan) -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow
.PHONY: $(FUZZ_RUNS)

fuzz: $(FUZZ_RUNS)

$(FUZZ_RUNS): fuzz-%: | packages-build packages-fuzz
	$(MAKE) $(PARALLEL) FLAVOR=fuzz CC=clang WARNINGS= build/fuzz/$*-fuzzer
	mkdir -p build/fuzz/$*-corpus
	build/fuzz/$*-fuzzer -max_total_time=$(FUZZ_SECONDS) -print_final_stats=1 -artifact_prefix=build/fuzz/$*- \
	    build/fuzz/$*-corpus tests/fuzz/$*-seeds

$(FUZZ_RUNS:fuzz-%=$(OUT)/%-fuzzer): $(OUT)/%-fuzzer: $(OUT)/obj/tests/fuzz/%.o $(OBJECTS)
	$(CC) $(FLAGS_fuzz) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LINK)

# Servers

up: | packages-services
	$(SERVICES) up build/services.env

down:
	$(SERVICES) down build/services.env

demo: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) scripts/demo.py $(OUT)/outboxd

demo-saga: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) scripts/demo_saga.py $(OUT)/outboxd

# Lint

C_FILES = $(shell find $(wildcard src tests) -name '*.[ch]')
SHELL_FILES = .ci/run completion/outboxd.bash debian/postinst debian/prerm $(shell grep -rlIE '^.!.*\b(ba)?sh$$' scripts tests)
TIDY_TARGETS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
.PHONY: $(TIDY_TARGETS)

lint:
	$(MAKE) $(PARALLEL) --keep-going --output-sync=target lint-includes lint-format lint-python lint-shell lint-tidy

lint-format: | packages-lint
	echo clang-format
	clang-format --dry-run --Werror $(C_FILES)

lint-includes:
	scripts/check-includes

lint-tidy: $(TIDY_TARGETS)

$(TIDY_TARGETS): tidy/%: | packages-build packages-unit packages-lint
	echo clang-tidy $*
	clang-tidy --quiet $* -- -fno-caret-diagnostics $(PREPROCESS) $(UNIT_PREPROCESS)

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/ruff format --quiet --diff
	$(VENV)/bin/mypy

lint-shell: | packages-lint
	shellcheck $(SHELL_FILES)

format: $(VENV)/installed | packages-lint
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format --quiet
