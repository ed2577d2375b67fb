# `make torture-sagas`: the booking example under the fault harness. TORTURE_ARGS=--help lists the options.

.PHONY: torture-sagas

torture-sagas: $(OUT)/outboxd $(VENV)/installed | packages-services
	$(PYTHON) -m torture.bookings --outboxd=$(OUT)/outboxd $(TORTURE_ARGS)
