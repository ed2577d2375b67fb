# The manual pages, and `make install`.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system

MANUALS := $(OUT)/man/outboxd.8 $(OUT)/man/outboxd.yaml.5
UNITS := outboxd.service outboxd@.service
# The daemon looks here whatever the prefix.
INSTALLED_CONFIG = $(DESTDIR)/etc/outboxd/outboxd.yaml

.PHONY: man install
.DELETE_ON_ERROR:

man: $(MANUALS)

$(OUT)/man/outboxd.8: man/outboxd.8.in man/roff.awk man/commands.awk $(OUT)/outboxd
	@mkdir -p $(@D)
	awk -v outboxd=$(OUT)/outboxd -v version=$(VERSION) -f man/roff.awk -f man/commands.awk $< >$@

$(OUT)/man/outboxd.yaml.5: docs/configuration.md man/roff.awk man/configuration.awk Makefile
	@mkdir -p $(@D)
	awk -v version=$(VERSION) -f man/roff.awk -f man/configuration.awk $< >$@

install: $(OUT)/outboxd $(MANUALS)
	install -D -t "$(DESTDIR)$(BINDIR)" $(OUT)/outboxd
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/man/man8" $(OUT)/man/outboxd.8
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/man/man5" $(OUT)/man/outboxd.yaml.5
	install -D -m 644 completion/outboxd.bash "$(DESTDIR)$(DATADIR)/bash-completion/completions/outboxd"
	install -D -m 644 completion/outboxd.zsh "$(DESTDIR)$(DATADIR)/zsh/site-functions/_outboxd"
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/doc/outboxd" $(wildcard README.md docs/*.md)
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/outboxd" conf/outboxd.yaml monitoring/alerts.yaml monitoring/dashboard.json
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/outboxd/examples" conf/examples/*.yaml
	for file in $$(find sql -name '*.sql'); do install -D -m 644 $$file "$(DESTDIR)$(DATADIR)/outboxd/$$file" || exit; done
	install -D -m 644 systemd/sysusers.conf "$(DESTDIR)$(PREFIX)/lib/sysusers.d/outboxd.conf"
	install -D -m 644 systemd/tmpfiles.conf "$(DESTDIR)$(PREFIX)/lib/tmpfiles.d/outboxd.conf"
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" $(UNITS:%=systemd/%)
	cd "$(DESTDIR)$(UNITDIR)" && sed -i 's|=/usr/bin/outboxd |=$(BINDIR)/outboxd |' $(UNITS)
	test -e "$(INSTALLED_CONFIG)" || install -D -m 644 conf/outboxd.yaml "$(INSTALLED_CONFIG)"
