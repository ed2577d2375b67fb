# Compares outboxd with the real Debezium, which Maven fetches. Too heavy for `make test`.

.PHONY: test-debezium

test-debezium: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m pytest --outboxd=$(OUT)/outboxd tests/system/wal/against_debezium.py $(DEBEZIUM_ARGS)
