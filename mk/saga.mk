.PHONY: demo-saga

demo-saga: $(OUT)/outboxd $(VENV)/installed | packages-services
	@$(PYTHON) scripts/demo_saga.py $(OUT)/outboxd
