# `make fixtures` saves what this version stores, for later versions to open. CONTRIBUTING.md says when.

SERIES := $(basename $(VERSION))

.PHONY: fixtures

fixtures: $(OUT)/outboxd $(VENV)/installed | packages-services
	@test -z "$$(git tag --list 'v$(SERIES).*')" || { echo "$(SERIES) is released: raise VERSION first." >&2; exit 1; }
	$(PYTHON) -m fixtures $(OUT)/outboxd tests/fixtures/$(SERIES)
