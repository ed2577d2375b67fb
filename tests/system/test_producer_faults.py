"""librdkafka itself fails, or reports a success that is none."""


def test_producer_is_replaced_after_a_fatal_error(relays, outbox, shim, delivery):
    outbox.add_series(range(300))
    config = outbox.config(delivery=delivery, batch_size=50, retry={"attempts": 1})
    relay = relays.start(config, env=shim.env("fatal"))
    relay.wait_for_log("fatal")
    outbox.assert_arrived_in_order(300, repeats=50 if delivery == "at_least_once" else 0)


def test_success_without_an_offset_is_not_believed(relays, outbox, broker, shim):
    outbox.add_series(range(300))
    relays.start(outbox.config(batch_size=50, retry={"attempts": 1}), env=shim.env("no_offset"))
    outbox.assert_arrived_in_order(300)
    assert broker.records(shim.decoy_topic), "the shim was meant to divert a batch"
