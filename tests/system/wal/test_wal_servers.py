"""Servers, slots and proxies that someone else has set up."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import Outbox, wait_until
from harness.wal import server_setting
from services.session_proxy import SessionProxy


def check(relays, config, **top_level):
    command = relays.command("check", "-c", relays.write_config(config, **top_level))
    return command.wait(), command.output


def require_version(outbox, major):
    if int(outbox.database.value("SHOW server_version_num")) < major * 10000:
        pytest.skip(f"needs PostgreSQL {major}: run `make test-versions`, or set OUTBOXD_PG_BINDIR")


@pytest.fixture
def two_phase(outbox):
    outbox.database.execute(f"CREATE PUBLICATION {outbox.publication} FOR TABLE {outbox.table}")
    outbox.database.execute(
        "SELECT pg_create_logical_replication_slot(%s, 'pgoutput', false, true)", outbox.slot
    )


@pytest.mark.usefixtures("two_phase")
def test_two_phase_slot_gives_what_commits_in_commit_order(relays, outbox):
    database = outbox.database
    for name in ("seen", "late", "undone"):
        database.execute(f"""BEGIN;
            INSERT INTO {outbox.table} (key, payload) VALUES ('k', '{name}');
            PREPARE TRANSACTION '{name}'""")
        if name == "seen":
            # The slot's earlier reader has had this one's rows, and will not hear of its commit.
            database.execute(
                "SELECT pg_replication_slot_advance(%s, pg_current_wal_flush_lsn())", outbox.slot
            )
    try:
        outbox.add("k", "plain")
        assert check(relays, outbox.config())[0] == 0
        relays.drain(outbox.config())
    finally:
        for end in ("ROLLBACK PREPARED 'undone'", "COMMIT PREPARED 'late'", "COMMIT PREPARED 'seen'"):
            database.execute(end)
    relays.drain(outbox.config())
    assert outbox.delivered() == ["plain", "late", "seen"]
    assert database.column("SELECT slot_name::text FROM pg_replication_slots") == [outbox.slot]


@pytest.mark.usefixtures("two_phase")
def test_replacement_of_a_two_phase_slot_survives_a_fault_halfway(relays, outbox):
    outbox.add("k", "owed")
    function = "FUNCTION pg_drop_replication_slot"
    outbox.database.execute(f"REVOKE EXECUTE ON {function} FROM PUBLIC")
    relay = relays.start(outbox.config())
    relay.wait_for_log("replacing two-phase")
    relay.stop()
    outbox.database.execute(f"GRANT EXECUTE ON {function} TO PUBLIC")
    outbox.database.execute("SELECT pg_drop_replication_slot(%s)", outbox.slot)
    assert check(relays, outbox.config())[0] == 0
    relays.drain(outbox.config())
    assert outbox.delivered() == ["owed"]


@pytest.mark.parametrize("names", ["*", 'ANY 1 (other, "Re lay")'])
def test_relay_never_stands_in_for_a_synchronous_standby(relays, outbox, streaming, names):
    database = outbox.database
    top_level = {"postgres": f"{database.url}?application_name=re%20lay"}
    relay = streaming(top_level)
    with ThreadPoolExecutor(1) as pool, database.connect() as writer:
        with server_setting(database, "synchronous_standby_names", names):
            database.execute("CHECKPOINT")  # Commits wait only once the checkpointer has seen the setting.
            writer.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('k', '0')")
            commit = pool.submit(writer.commit)
            wait_until(lambda: commit.done() or relay.logged("stopped.*synchronous_standby_names"), "either")
            wait_until(lambda: commit.done() or outbox.slot_has("NOT active"), "the relay to hang up")
            status, report = check(relays, outbox.config(), **top_level)
            assert not commit.done()
            assert (status, "synchronous_standby_names" in report) == (1, True)
        commit.result()
    outbox.assert_arrived_in_order(1)


def test_relay_waits_for_a_standby_that_is_away_and_names_it(relays, outbox, streaming):
    require_version(outbox, 17)
    outbox.database.execute("SELECT pg_create_physical_replication_slot('away', true)")
    relay = streaming(claim_timeout="2s")
    with server_setting(outbox.database, "synchronized_standby_slots", "away"):
        outbox.add_series(range(5))
        relay.wait_for_log('waiting for the standby of slot "away"')
        assert 'standby of slot "away"' in check(relays, outbox.config())[1]
        assert outbox.delivered() == []
    outbox.assert_arrived_in_order(5)
    assert relay.log.count("reading replication slot") == 1


def test_lock_on_another_published_table_stops_nothing(relays, outbox, streaming):
    database = outbox.database
    database.execute(f"CREATE TABLE other (n int); CREATE PUBLICATION {outbox.publication} FOR ALL TABLES")
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.slot)
    database.execute("INSERT INTO other VALUES (1)")
    with database.connect() as migration:
        migration.execute("LOCK other")
        for config in (outbox.config(), Outbox.config(outbox)):
            status, report = check(relays, config)
            assert (status, "timeout" in report) == (0, False), report
        streaming()
        outbox.add_series(range(5))
        outbox.assert_arrived_in_order(5)


@pytest.mark.parametrize("pooled", [None, False])
def test_proxy_that_invents_process_ids_is_no_obstacle(relays, outbox, pooled):
    with closing(SessionProxy(outbox.database.address)) as proxy:
        config = outbox.config(
            postgres=outbox.database.url_at(proxy.address), pooled=pooled, claim_timeout="2s"
        )
        assert check(relays, config)[0] == 0
        relay = relays.start(config)
        relay.wait_for_log("reading replication slot .* from")
        outbox.database.wait_for_polls(3)
        outbox.add_series(range(5))
        outbox.assert_arrived_in_order(5)
        relay.stop()
        assert relay.log.count("reading replication slot") == 1
