# `make bench`. BENCH_ARGS=--help lists the groups and options. Each tests/bench/tools/NAME.c is a program.

BENCH_ARGS ?=
BENCH_TOOLS := $(patsubst tests/bench/tools/%.c,$(OUT)/bench/%,$(wildcard tests/bench/tools/*.c))

.PHONY: bench

bench: $(OUT)/outboxd $(BENCH_TOOLS) $(VENV)/installed | packages-services
	@$(PYTHON) -m bench --outboxd=$(OUT)/outboxd --tools=$(OUT)/bench $(BENCH_ARGS)

$(BENCH_TOOLS): $(OUT)/bench/%: $(OUT)/obj/tests/bench/tools/%.o
	@mkdir -p $(@D)
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ -pthread -Wl,--as-needed $(shell pkg-config --libs libpq rdkafka)
