VERSION := 0.2.0

# V=1 shows the commands.
$(V).SILENT:
.DELETE_ON_ERROR:
SAY = $(if $(V)$(findstring s,$(firstword -$(MAKEFLAGS))),:,echo)

# FLAVOR picks the instrumentation; each has its own directory under build/.
FLAVOR ?= release
FLAGS_release := -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
FLAGS_asan := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAGS_tsan := -O1 -g -fsanitize=thread
OUT := build$(if $(filter release,$(FLAVOR)),,/$(FLAVOR))

LIBRARIES := libpq rdkafka yaml-0.1 libsystemd jansson libxxhash libmicrohttpd libcurl yajl libcrypto
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
PREPROCESS = -std=c17 -D_GNU_SOURCE -DOUTBOXD_VERSION='"$(VERSION)"' -Isrc $(shell pkg-config --cflags $(LIBRARIES))
LINK = -pthread -lm -lunistring $(shell pkg-config --libs $(LIBRARIES))

SOURCES := src/sources.c $(wildcard src/*/*.c)
OBJECTS := $(SOURCES:%.c=$(OUT)/obj/%.o)

$(OUT)/outboxd: $(OUT)/obj/src/main.o $(OBJECTS)
	$(CC) $(FLAGS_$(FLAVOR)) $(LDFLAGS) -o $@ $^ $(LINK)
	$(SAY) Built $@

$(OUT)/obj/%.o: %.c Makefile | packages-build
	$(SAY) CC $<
	mkdir -p $(@D)
	$(CC) $(PREPROCESS) $(CPPFLAGS) $(WARNINGS) $(FLAGS_$(FLAVOR)) $(CFLAGS) -MMD -MP -c -o $@ $<

# The assembler embeds the status page, and the compiler's dependency lists do not show that.
$(OUT)/obj/src/service/routes.o: $(wildcard src/service/page/*)

# sql/migrations becomes the rows of an array in src/postgres/schema.c. The folder changes when a file goes.
MIGRATIONS := $(sort $(wildcard sql/migrations/*.sql))
MIGRATIONS_USERS := $(OUT)/obj/src/postgres/schema.o tidy/src/postgres/schema.c

$(MIGRATIONS_USERS): $(OUT)/generated/migrations.inc
$(MIGRATIONS_USERS): PREPROCESS += -I$(OUT)/generated

$(OUT)/generated/migrations.inc: $(MIGRATIONS) sql/migrations Makefile
	mkdir -p $(@D)
	for file in $(MIGRATIONS); do \
	    echo "{ \"$$(basename $$file .sql)\","; \
	    sed 's/[\\"?]/\\&/g; s/.*/  "&\\n"/' $$file || exit; \
	    echo "},"; \
	done >$@

# Building and installing only name the packages that are missing. Any other goal installs them.
PACKAGE_GROUPS := $(addprefix packages-,build man unit python services fuzz lint shipping deb containers)
.PHONY: clean man install deb $(PACKAGE_GROUPS)

$(PACKAGE_GROUPS): packages-%:
	scripts/install-packages $(if $(filter-out build/% clean man install,$(MAKECMDGOALS)),,--check) $*

clean: down
	rm -rf build

# Installing

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system

MANUALS := $(OUT)/man/outboxd.8 $(OUT)/man/outboxd.yaml.5
UNITS := $(OUT)/outboxd.service systemd/outboxd@.service
# The daemon looks here whatever the prefix.
INSTALLED_CONFIG = $(DESTDIR)/etc/outboxd/outboxd.yaml

man: $(MANUALS)

$(OUT)/man/outboxd.8.md: man/outboxd.8.md $(OUT)/outboxd
	mkdir -p $(@D)
	for command in $$($(OUT)/outboxd --help | sed -En 's/^  ([a-z]+) .*/\1/p'); do \
	    printf '## %s\n\n' $$command; \
	    $(OUT)/outboxd $$command --help | sed '/^Exit status/d; s/^/    /'; \
	done | sed '/^<!--/r /dev/stdin' $< >$@

$(OUT)/man/outboxd.yaml.5.md: docs/configuration.md man/outboxd.yaml.5.sed
	mkdir -p $(@D)
	sed -E -f man/outboxd.yaml.5.sed $< >$@

# A terminal has no font C, in which lowdown sets code, and narrow cells cannot be justified.
$(MANUALS): %: %.md Makefile | packages-man
	lowdown -s -Tman --out-no-smarty --nroff-nolinks -M title=$(notdir $(basename $@)) \
	    -M section=$(subst .,,$(suffix $@)) -M source='outboxd $(VERSION)' -o $@ $<
	sed -i -e 's/\\fC/\\fB/g' -e '/^\.TH/a .ad l' $@

$(OUT)/outboxd.service: systemd/outboxd@.service
	sed 's/ (%i)//; s|/%i\.yaml|/outboxd.yaml|; s/\.%i\././' $< >$@

install: $(OUT)/outboxd $(MANUALS) $(UNITS)
	install -D -t "$(DESTDIR)$(BINDIR)" $(OUT)/outboxd
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/man/man8" $(OUT)/man/outboxd.8
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/man/man5" $(OUT)/man/outboxd.yaml.5
	install -D -m 644 completion/outboxd.bash "$(DESTDIR)$(DATADIR)/bash-completion/completions/outboxd"
	install -D -m 644 completion/outboxd.zsh "$(DESTDIR)$(DATADIR)/zsh/site-functions/_outboxd"
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/doc/outboxd" $(wildcard README.md CHANGELOG.md docs/*.md)
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/outboxd" conf/outboxd.yaml monitoring/alerts.yaml monitoring/dashboard.json
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/outboxd/examples" conf/examples/*.yaml
	for file in $$(find sql -name '*.sql' -o -name '*.py'); do install -D -m 644 $$file "$(DESTDIR)$(DATADIR)/outboxd/$$file" || exit; done
	install -D -m 644 systemd/sysusers.conf "$(DESTDIR)$(PREFIX)/lib/sysusers.d/outboxd.conf"
	install -D -m 644 systemd/tmpfiles.conf "$(DESTDIR)$(PREFIX)/lib/tmpfiles.d/outboxd.conf"
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" $(UNITS)
	cd "$(DESTDIR)$(UNITDIR)" && sed -i 's|=/usr/bin/outboxd |=$(BINDIR)/outboxd |' $(notdir $(UNITS))
	test -e "$(INSTALLED_CONFIG)" || install -D -m 644 conf/outboxd.yaml "$(INSTALLED_CONFIG)"

# In a copy, since dpkg writes into the tree and beside it.
deb: | packages-build packages-man packages-deb
	rm -rf build/deb
	mkdir -p build/deb/outboxd
	cp --archive Makefile README.md CHANGELOG.md completion conf debian docs man monitoring scripts sql src systemd build/deb/outboxd
	cd build/deb/outboxd && env -u MAKEFLAGS -u FLAVOR dpkg-buildpackage --build=binary --no-sign
	ls build/deb/*.deb

-include tests/tests.mk $(wildcard $(OUT)/obj/*/*.d $(OUT)/obj/*/*/*.d $(OUT)/obj/*/*/*/*.d)
