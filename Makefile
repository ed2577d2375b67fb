VERSION := 0.2.0

# FLAVOR picks the instrumentation; each has its own directory under build/.
FLAVOR ?= release
FLAGS_release := -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
FLAGS_asan := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAGS_tsan := -O1 -g -fsanitize=thread
OUT := build$(if $(filter release,$(FLAVOR)),,/$(FLAVOR))

LIBRARIES := libpq rdkafka yaml-0.1 libsystemd jansson libxxhash libmicrohttpd libcurl
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
PREPROCESS = -std=c17 -D_GNU_SOURCE -DOUTBOXD_VERSION='"$(VERSION)"' -Isrc $(shell pkg-config --cflags $(LIBRARIES))
LINK = -pthread -lunistring $(shell pkg-config --libs $(LIBRARIES))

SOURCES := src/sources.c $(wildcard src/*/*.c)
OBJECTS := $(SOURCES:%.c=$(OUT)/obj/%.o)

$(OUT)/outboxd: $(OUT)/obj/src/main.o $(OBJECTS)
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(LINK)

$(OUT)/obj/%.o: %.c Makefile | packages-build
	@mkdir -p $(@D)
	$(CC) $(PREPROCESS) $(CPPFLAGS) $(WARNINGS) $(FLAGS_$(FLAVOR)) $(CFLAGS) -MMD -MP -c -o $@ $<

PACKAGE_GROUPS := $(addprefix packages-,build unit python services fuzz lint shipping deb containers)
.PHONY: clean $(PACKAGE_GROUPS)

$(PACKAGE_GROUPS): packages-%:
	@scripts/install-packages $*

clean: down
	rm -rf build

include tests/tests.mk $(wildcard mk/*.mk)
-include $(wildcard $(OUT)/obj/*/*.d $(OUT)/obj/*/*/*.d $(OUT)/obj/*/*/*/*.d)
