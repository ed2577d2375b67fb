"""Outboxes that are listed one by one share connections too, within max_connections."""

import pytest

from harness import Outbox, wait_until
from harness.monitor import Monitor
from services.proxy import Direction


def test_many_outboxes_with_lanes_stay_within_it(relays, database, broker):
    database.execute(f"ALTER ROLE {database.role} CONNECTION LIMIT 5")
    outboxes = [Outbox(database, broker) for _ in range(6)]
    configs = [outbox.config(lanes=3) for outbox in outboxes[:4]]
    configs += [outboxes[4].config(time_zone="Asia/Jakarta", claim_timeout="2s")]
    configs += [outboxes[5].config(delivery="exactly_once")]
    monitor = Monitor()
    relay = relays.start(*configs, http=monitor.config, max_connections=5)
    for outbox in outboxes:
        outbox.add_series(range(300))
    for outbox in outboxes:
        outbox.assert_arrived_in_order(300)
        monitor.wait_for(name=outbox.table, published=300, backlog=0, state="relaying")
    assert not relay.logged(" error | warn ")


def test_each_outbox_keeps_its_own_zone(relays, database, broker):
    outboxes = {zone: Outbox(database, broker) for zone in ("Pacific/Honolulu", "Asia/Jakarta")}
    configs = []
    for zone, outbox in outboxes.items():
        database.execute(f"ALTER TABLE {outbox.table} ADD due timestamp DEFAULT timezone('UTC', now())")
        configs.append(outbox.config(time_zone=zone, pending="state = 'new' AND due <= now()"))
    relays.start(*configs, max_connections=2).wait_for_log("relaying(.|\n)*relaying")
    for count in (1, 2):
        for outbox in outboxes.values():
            outbox.add("k", "1")
        outboxes["Asia/Jakarta"].wait_for("sent", count)
    assert outboxes["Pacific/Honolulu"].count("sent") == 0


def test_rows_that_outlast_their_claim_are_not_repeated(relays, outbox, kafka_proxy):
    config = outbox.config(lanes=6, claim_timeout="1s")
    relay = relays.start(config, kafka={"brokers": kafka_proxy.address}, max_connections=4)
    outbox.add_series(range(100))
    outbox.wait_until_drained()
    kafka_proxy.silence(Direction.TO_CLIENT)
    outbox.add_series(range(100, 200))
    wait_until(lambda: relay.logged("has not confirmed"), "rows to be left in flight")
    kafka_proxy.resume()
    outbox.assert_arrived_in_order(200)


@pytest.mark.parametrize(("count", "top_level", "needed"), [(4, {"max_connections": 4}, 5), (60, {}, 61)])
def test_a_config_that_cannot_fit_is_refused_with_the_sum(relays, outbox, count, top_level, needed):
    configs = [outbox.config(name=f"o{n}", delivery="exactly_once") for n in range(count)]
    relay = relays.start(*configs, **top_level)
    assert relay.wait() == 78
    assert relay.logged(f"needs {needed} connections to one server.*\n.*max_connections: {needed}")
