"""Behind PgBouncer in transaction mode there is no session, and the promises hold all the same."""

from contextlib import closing

import psycopg
import pytest

from harness import Gate
from services import PgBouncer, running
from services.session_proxy import SessionProxy


@pytest.fixture
def pooler(database):
    server = PgBouncer(database.url)
    with running(server):
        yield server


@pytest.mark.parametrize("pooled", [None, True], ids=["detected", "declared"])
def test_relays_take_turns_and_keep_the_order(relays, outbox, pooler, pooled):
    for _ in range(2):
        relays.start(outbox.config(pooled=pooled, batch_size=10), postgres=pooler.url)
    outbox.add_series(range(3000), keys=3)
    outbox.assert_arrived_in_order(3000)


def test_relay_leaves_nothing_behind_in_the_pools_sessions(relays, outbox, pooler):
    leftovers = """
        SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE ANY ('{%timeout,row_security}')
        UNION ALL SELECT name FROM pg_prepared_statements
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""
    outbox.add_series(range(100))
    relays.drain(outbox.config(batch_size=10), postgres=pooler.url)
    with psycopg.connect(pooler.url, autocommit=True, prepare_threshold=None) as application:
        for _ in range(10):
            assert application.execute(leftovers).fetchall() == []


def test_pooled_relay_does_not_overtake_a_direct_one(relays, outbox, database, pooler):
    outbox.add_series(range(100), keys=1)
    gate = Gate(outbox, at_commit=True, when="OLD.payload = '0'")
    config = outbox.config(batch_size=10, claim_timeout="60s")
    relays.start(config)
    gate.wait_for_arrival()
    relays.start(config, postgres=pooler.url)
    database.wait_for_polls(5)
    assert len(outbox.records()) == 10
    gate.open()
    outbox.assert_arrived_in_order(100)


def test_frozen_relays_turn_ends_with_claim_timeout(relays, outbox, pooler):
    outbox.add_series(range(100))
    gate = Gate(outbox, at_commit=False, when="OLD.payload = '0'")
    config = outbox.config(batch_size=10, claim_timeout="2s")
    first = relays.start(config, postgres=pooler.url)
    gate.wait_for_arrival()
    with first.frozen():
        gate.open()
        relays.drain(config, postgres=pooler.url)
    outbox.assert_arrived_in_order(100, repeats=10)


def test_relay_survives_a_crash_of_the_pooler(relays, outbox, pooler):
    relays.start(outbox.config(batch_size=10), postgres=pooler.url)
    outbox.add_series(range(2000))
    outbox.wait_for("sent", 1)
    pooler.kill()
    pooler.start()
    outbox.add_series(range(2000, 2100))
    outbox.assert_arrived_in_order(2100, repeats=10)


def test_exactly_once_asks_for_a_direct_connection(relays, outbox, pooler):
    outbox.add("a", "1")
    relays.start(outbox.config(delivery="exactly_once"), postgres=pooler.url).wait_for_log(
        "direct connection"
    )
    assert outbox.payloads("new") == ["1"]


@pytest.fixture
def session_proxy(database):
    with closing(SessionProxy(database.address)) as proxy:
        yield proxy


def test_proxy_that_invents_a_process_id_is_a_session(relays, outbox, database, session_proxy):
    config = outbox.config(delivery="exactly_once", listen="wake", poll_interval="1h")
    outbox.add_series(range(10))
    relays.start(config, postgres=database.url_at(session_proxy.address))
    outbox.wait_until_drained()
    outbox.add_series(range(10, 20))
    database.execute("NOTIFY wake")
    outbox.assert_arrived_in_order(20)


def test_pooler_that_logs_in_under_the_clients_name_is_no_session(relays, outbox, database):
    """Its one backend is new and has the relay's name, so only a second client shows that it is lent."""
    pooler = PgBouncer(database.url, login="application_name=relay", pool_size=0)
    with running(pooler):
        config = outbox.config(delivery="exactly_once")
        relay = relays.start(config, postgres=f"{pooler.url}?application_name=relay")
        relay.wait_for_log("direct connection")
