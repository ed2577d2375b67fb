"""Outages, takeovers and failovers lose nothing."""

import pytest

from harness import Database, unique, wait_until
from harness.wal import WalOutbox
from services import Direction, Postgres, Standby, running


def test_kafka_outage_longer_than_wal_sender_timeout_loses_nothing(outbox, streaming, kafka_proxy):
    # The relay sets wal_sender_timeout to its claim_timeout.
    streaming({"kafka": {"brokers": kafka_proxy.address}}, claim_timeout="1s", batch_size=50)
    outbox.add_series(range(10))
    outbox.wait_until_drained()
    kafka_proxy.silence(Direction.TO_SERVER)
    outbox.add_series(range(10, 40))
    after_unsent = outbox.log_end()
    outbox.add_series(range(40, 200))
    outbox.database.wait_for_seconds(3, longest_transaction=60)
    assert not outbox.has_confirmed(after_unsent)
    kafka_proxy.resume()
    outbox.assert_arrived_in_order(200)


def test_crash_halfway_through_a_transaction_repeats_it_and_loses_nothing(outbox, streaming):
    relay = streaming(batch_size=10)
    late = unique("late")
    rows = [(outbox.topic, n) for n in range(50)] + [(late, 0)]
    outbox.database.copy(f"{outbox.table} (topic, payload)", rows)
    outbox.broker.wait_for_records(outbox.topic, 50)
    outbox.database.wait_for_polls(2)
    relay.kill()
    outbox.broker.create_topic(late)
    streaming()
    outbox.assert_arrived_in_order(50, repeats=50)
    assert outbox.broker.count(late) == 1


@pytest.mark.parametrize("fault", ["kill", "stop", "freeze"])
def test_standby_takes_the_slot_over(relays, outbox, streaming, fault):
    owner = streaming(claim_timeout="2s")
    relays.start(outbox.config(claim_timeout="2s")).wait_for_log("standing by")
    outbox.add_series(range(50))
    outbox.wait_until_drained()
    if fault == "freeze":
        with owner.frozen():
            outbox.add_series(range(50, 100))
            outbox.assert_arrived_in_order(100, repeats=50)
        owner.wait_for_log("standing by")
    else:
        getattr(owner, fault)()
        outbox.add_series(range(50, 100))
    outbox.assert_arrived_in_order(100, repeats=50 if fault == "freeze" else 0)


def test_relay_waits_for_another_reader_of_its_slot(relays, outbox, streaming):
    other = streaming(name="other", wal={"slot": outbox.slot, "publication": outbox.publication})
    relays.start(outbox.config()).wait_for_log("standing by")
    other.stop()
    outbox.add_series(range(5))
    outbox.assert_arrived_in_order(5)


def test_stream_that_goes_silent_is_replaced(outbox, streaming, postgres_proxy):
    streaming({"postgres": outbox.database.url_at(postgres_proxy.address)}, claim_timeout="1s")
    postgres_proxy.strand()
    outbox.add_series(range(5))
    outbox.assert_arrived_in_order(5)


def test_held_row_does_not_keep_postgres_from_restarting(outbox, streaming, own_postgres):
    relay = streaming(claim_timeout="1s")
    late = unique("late")
    outbox.add("k", "held", topic=late)
    relay.wait_for_log("wait for their topic")
    outbox.database.disconnect()
    own_postgres.restart()
    outbox.broker.create_topic(late)
    assert [record.value for record in outbox.broker.wait_for_records(late, 1)] == [b"held"]


def test_slot_follows_a_failover(relays, database, broker):
    if int(database.value("SHOW server_version_num")) < 170000:
        pytest.skip("failover slots need PostgreSQL 17: run `make test-versions`, or set OUTBOXD_PG_BINDIR")
    primary = Postgres()
    standby = Standby(primary)
    standby.settings |= {"primary_slot_name": "standby", "hot_standby_feedback": "on"}
    with running(primary):
        outbox = WalOutbox(Database(primary.url), broker)
        database = outbox.database
        database.execute("SELECT pg_create_physical_replication_slot('standby', true)")
        standby.settings["primary_conninfo"] = primary.url
        standby.settings["sync_replication_slots"] = "on"
        with running(standby):
            database.execute("ALTER SYSTEM SET synchronized_standby_slots = 'standby'")
            database.execute("SELECT pg_reload_conf()")
            relay = relays.start(outbox.config(), postgres=database.url_at(primary.address, standby.address))
            outbox.wait_until_streaming()
            outbox.add_series(range(50))
            outbox.assert_arrived_in_order(50)

            def is_synchronised():
                database.fail_over(primary.url)
                database.execute("SELECT pg_current_xact_id(), pg_log_standby_snapshot()")
                database.fail_over(standby.url)
                return outbox.slot_has("synced AND NOT temporary")

            wait_until(is_synchronised, "the slot to reach the standby")
            with relay.frozen():
                database.fail_over(primary.url)
                database.execute(
                    "SELECT pg_terminate_backend(active_pid, 30000) FROM pg_replication_slots WHERE failover"
                )
                outbox.add_series(range(50, 100))
                database.fail_over(standby.url)
                wait_until(lambda: outbox.count("new") == 100, "the rows to reach the standby")
                primary.kill()
                standby.promote()
            outbox.add_series(range(100, 150))
            outbox.assert_arrived_in_order(150, repeats=50)
            relay.stop()


@pytest.mark.slow
def test_batch_that_is_computed_over_a_narrow_link_shrinks_and_drains(outbox, streaming, postgres_proxy):
    relay = streaming(
        {"postgres": outbox.database.url_at(postgres_proxy.address)},
        claim_timeout="1s",
        payload="payload || ''",
    )
    outbox.add_series(range(1000))
    outbox.wait_until_drained()
    postgres_proxy.rate[Direction.TO_CLIENT] = 600_000
    wide = outbox.broker.create_topic()
    outbox.database.copy(f"{outbox.table} (topic, payload)", [(wide, f"{n:8000}") for n in range(150)])
    outbox.broker.wait_for_records(wide, 150)
    outbox.wait_until_drained()
    assert [int(record.value) for record in outbox.broker.records(wide)] == list(range(150))
    assert relay.log.count("did not answer in time") <= 1
