# Tests against the real Debezium and real frameworks, which they fetch. Too heavy for `make test`.

.PHONY: test-debezium test-frameworks

test-debezium: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m pytest --outboxd=$(OUT)/outboxd tests/system/wal/against_debezium.py $(DEBEZIUM_ARGS)

test-frameworks: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m pytest -p system.conftest --outboxd=$(OUT)/outboxd tests/frameworks $(FRAMEWORKS_ARGS)
