"""`paused`, and an outbox's or an inbox's own `kafka`."""

from harness import Broker, Outbox
from harness.cursor import CursorOutbox
from harness.inbox import Inbox
from harness.monitor import Monitor
from harness.tenants import Tenants
from harness.writer import flowing
from services import Kafka, running


def test_paused_outboxes_of_each_kind_send_nothing_and_keep_a_true_backlog(relays, outbox, database, broker):
    tenants, inbox, monitor = Tenants(database, broker), Inbox(database, broker, relays), Monitor()
    inbox.install()
    log = CursorOutbox(database, broker, relays)
    database.execute(f"ALTER ROLE {database.role} RESET default_transaction_read_only")
    log.add("k", "early")
    log.drain("beginning")
    for schema in tenants.create_many(2):
        tenants.add(schema, ["1", "2"])
    outbox.add_series(range(3))
    log.add_series(range(5))
    inbox.add(range(6))

    def config(paused):
        boxes = [each.config(paused=paused) for each in (outbox, tenants, log)]
        return relays.write_config(*boxes, inboxes=[inbox.config(paused=paused)], http=monitor.config)

    path = config(paused=True)
    relays.command("run", "-c", path)
    for name, backlog in ((outbox.table, 3), (tenants.name, 4), (log.table, 5)):
        monitor.wait_for(name=name, state="paused", backlog=backlog)
    monitor.wait_for(name=inbox.name, state="paused", lag=6)
    monitor.wait_for_code("/readyz", 200)
    assert f'outboxd_state{{outbox="{outbox.table}",state="paused"}} 1' in monitor.request("/metrics")[1]
    assert "it is paused" in relays.finish("status", "-c", path).output
    assert "it is paused" in relays.finish("run", "--once", "-c", path, status=1).log
    assert (outbox.delivered(), tenants.delivered(), log.delivered(), inbox.count()) == ([], {}, ["early"], 0)

    config(paused=False).replace(path)
    relays.finish("reload", "-c", path)
    outbox.assert_arrived_in_order(3)
    tenants.expect({"tenant_0": ["1", "2"], "tenant_1": ["1", "2"]})
    log.expect("early", *range(5))
    inbox.assert_handled(range(6))


def test_pause_works_while_both_servers_are_away(relays, outbox, database, postgres_proxy, kafka_proxy):
    monitor = Monitor()
    servers = {"postgres": database.url_at(postgres_proxy.address), "kafka": {"brokers": kafka_proxy.address}}
    relays.start(outbox.config(claim_timeout="2s"), http=monitor.config, **servers)
    monitor.wait_for(state="relaying")
    postgres_proxy.silence(), kafka_proxy.silence()
    relays.reload(outbox.config(paused=True), http=monitor.config, **servers)
    monitor.wait_for(state="paused")


def test_outboxes_and_an_inbox_move_to_another_cluster_while_one_stays(relays, outbox, database, broker):
    with running(server := Kafka()):
        other, there = Broker(server.address), {"kafka": {"brokers": server.address}}
        moving, tenants, inbox = (
            Outbox(database, broker),
            Tenants(database, other),
            Inbox(database, other, relays),
        )
        inbox.install()
        log = CursorOutbox(database, broker, relays)
        database.execute(f"ALTER ROLE {database.role} RESET default_transaction_read_only")
        other.create_topic(moving.topic), other.create_topic(log.topic)
        tenants.create("tenant_1")
        start = {"cursor": {"start": "beginning"}}

        def config(**keys):
            boxes = (
                outbox.config(),
                moving.config(**keys),
                log.config(**start, **keys),
                tenants.config(**there),
            )
            return relays.write_config(*boxes, inboxes=[inbox.config(**there)], max_connections=9)

        path = config()
        relay = relays.command("run", "-c", path)
        with flowing(outbox):
            moving.add("k", "old"), log.add("k", "old"), tenants.add("tenant_1"), inbox.add([1])
            moving.wait_until_drained(), log.expect("old")
            config(paused=True).replace(path)
            relays.finish("reload", "-c", path)
            moving.add("k", "new"), log.add("k", "new")

            config(**there).replace(path)
            assert "does not have the cursor's position" in relays.finish("reload", "-c", path, status=1).log
            relays.finish("cursor", "set", str(log.position()["next_id"]), "--outbox", log.table, "-c", path)
            relays.finish("reload", "-c", path)
            for each in (moving, log):
                assert [record.value for record in other.wait_for_records(each.topic, 1)] == [b"new"]
                assert each.delivered() == ["old"]
        tenants.expect({"tenant_1": ["1"]})
        inbox.assert_handled([1])
        assert f"kafka of {moving.table}" in relays.finish("check", "-c", path).output
        relay.stop()
