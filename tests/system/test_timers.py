"""Measuring the backlog, and cleaning up."""

import pytest

from harness import wait_until
from harness.monitor import Monitor


def measured(relays, outbox, **overrides):
    """Start a relay that can send nothing, and return its view of the backlog."""
    monitor = Monitor()
    nowhere = {"brokers": Monitor().config["listen"]}
    relays.start(outbox.config(**overrides), http=monitor.config, kafka=nowhere)
    return monitor, wait_until(lambda: (status := monitor.wait_for())["backlog"] and status, "a backlog")


@pytest.mark.parametrize(
    ("column", "overrides"),
    [
        ("timestamptz(3) DEFAULT CURRENT_TIMESTAMP", {}),
        ("timestamp", {"order_by": "at"}),
        ("timestamptz", {"timestamp": "at"}),
    ],
    ids=["default", "order_by", "timestamp"],
)
def test_age_comes_from_the_rows_own_time(relays, outbox, column, overrides):
    outbox.add_series(range(7))
    outbox.database.execute(f"""
        SET TimeZone = 'UTC';
        ALTER TABLE {outbox.table} ADD expires timestamptz DEFAULT now() + interval '1 day', ADD at {column};
        UPDATE {outbox.table} SET at = now() - interval '1 hour' * (8 - id);
        UPDATE {outbox.table} SET state = 'sent' WHERE id <= 2""")
    _, status = measured(relays, outbox, **overrides)
    assert (status["backlog"], status["backlog_estimated"]) == (5, False)
    assert status["oldest_pending_age_seconds"] == pytest.approx(5 * 3600, abs=120)


@pytest.mark.parametrize("overrides", [{}, {"timestamp": "key::timestamptz"}], ids=["no time", "bad time"])
def test_age_is_otherwise_how_long_the_first_row_has_been_seen(relays, outbox, overrides):
    outbox.add_series(range(2))
    monitor, _ = measured(relays, outbox, **overrides)
    wait_until(lambda: 1 < monitor.wait_for()["oldest_pending_age_seconds"] < 60, "the row to age")


def test_stopped_outbox_is_measured_too(relays, outbox):
    outbox.add_series(range(2))
    monitor, _ = measured(relays, outbox, key="no_such_column")
    monitor.wait_for(state="stopped", backlog=2)


@pytest.mark.parametrize("gap", [1, 1000])
def test_large_backlog_is_estimated(relays, outbox, gap):
    outbox.database.execute(f"""
        INSERT INTO {outbox.table} (id, payload, state)
        SELECT n * {gap}, repeat('x', 50), CASE WHEN n > 50000 OR n = 1 THEN 'new' ELSE 'sent' END
        FROM generate_series(1, 150000) n""")
    _, status = measured(relays, outbox)
    assert status["backlog_estimated"]
    assert status["backlog"] == pytest.approx(100_001, rel=0 if gap == 1 else 0.2)


def test_log_source_is_measured_by_what_its_slot_retains(relays, outbox, database):
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.table)
    outbox.add_series(range(1000))
    monitor = Monitor()
    config = {"table": outbox.table, "topic": outbox.topic, "source": "wal", "wal": {"slot": outbox.table}}
    relays.start(config, http=monitor.config, kafka={"brokers": Monitor().config["listen"]})
    status = wait_until(lambda: (s := monitor.wait_for())["wal_retained_bytes"] and s, "the slot's size")
    assert status["wal_retained_bytes"] > 50_000
    assert status["backlog"] is None
    assert "outboxd_backlog_events{" not in monitor.request("/metrics")[1]


CLEANUP = {"column": "sent_at", "after": "10s"}


@pytest.mark.parametrize("indexed", [True, False], ids=["indexed", "unindexed"])
def test_two_relays_clean_up_only_old_rows_that_are_not_pending(relays, outbox, database, indexed):
    database.execute(f"""
        CREATE TABLE events (id int PRIMARY KEY, payload text, kind text, sent_at timestamptz)
            PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10000);
        CREATE TABLE late PARTITION OF events DEFAULT;
        INSERT INTO events SELECT n, repeat('x', 200), kind,
            CASE kind WHEN 'young' THEN now() + interval '1h' WHEN 'unsent' THEN NULL ELSE '2020-01-01' END
        FROM generate_series(1, 20000) n,
            coalesce((ARRAY['young', 'pending', 'unsent'])[n % 7], 'old') AS kind;
        {"CREATE INDEX ON events (sent_at)" if indexed else ""}""")
    kept = database.column("SELECT id FROM events WHERE kind <> 'old' OR id = 4 ORDER BY id")
    config = {"table": "events", "topic": outbox.topic, "pending": "kind = 'pending'", "sent": "kind = ''"}
    with database.connect() as other:
        other.execute("SELECT FROM events WHERE id = 4 FOR UPDATE")
        for _ in range(2):
            relays.start({**config, "cleanup": CLEANUP}, kafka={"brokers": Monitor().config["listen"]})
        wait_until(lambda: database.value("SELECT count(*) FROM events") <= len(kept), "the clean-up")
        assert database.column("SELECT id FROM events ORDER BY id") == kept
    wait_until(lambda: not database.column("SELECT id FROM events WHERE id = 4"), "the next pass")
    assert database.value("SELECT count(*) FROM events") == len(kept) - 1


def test_timers_write_nothing_while_nothing_is_due(own_postgres, relays, outbox, database):  # noqa: ARG001
    database.execute(f"""
        ALTER TABLE {outbox.table} ADD sent_at timestamptz;
        INSERT INTO {outbox.table} (state, sent_at) VALUES ('sent', now() + interval '1h')""")
    next_xid = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    before = database.value(next_xid)
    monitor = Monitor()
    relays.start(outbox.config(cleanup=CLEANUP), http=monitor.config)
    monitor.wait_for(backlog=0)
    passes = set()
    sql = "SELECT query_start FROM pg_stat_activity WHERE application_name ~ 'cleanup' AND query = 'COMMIT'"
    wait_until(lambda: passes.update(database.column(sql)) or len(passes) >= 2, "two passes")
    assert database.value(next_xid) == before


def test_cleanup_reaches_the_children_of_an_empty_parent(relays, outbox, database):
    database.execute(f"""
        ALTER TABLE {outbox.table} ADD sent_at timestamptz;
        CREATE TABLE child () INHERITS ({outbox.table});
        INSERT INTO child (id, payload, state, sent_at)
        SELECT generate_series(1, 3000), repeat('x', 1000), 'sent', '2020-01-01'""")
    relays.start(outbox.config(cleanup=CLEANUP))
    wait_until(lambda: outbox.count("sent") == 0, "the rows to go")


def test_cleanup_refuses_a_column_that_is_no_time_and_events_still_flow(relays, outbox):
    outbox.add_series(range(3))
    relay = relays.start(outbox.config(cleanup={"column": "id", "after": "1s"}))
    relay.wait_for_log('cleanup.column: "id" is of type bigint, which is no timestamp')
    outbox.wait_for("sent", 3)


def test_cleanup_does_not_delete_rows_that_are_not_due_yet(relays, outbox, database):
    database.execute(
        f"ALTER TABLE {outbox.table} ADD created_at timestamptz DEFAULT '2020-01-01', ADD due date"
    )
    outbox.add("a", "later", due="2999-01-01")
    config = outbox.config(
        pending="state = 'new' AND due <= now()", cleanup={"column": "created_at", "after": "1s"}
    )
    relay = relays.start(config)
    wait_until(lambda: relay.logged("unsent rows have") or outbox.count("new") == 0, "a pass of the clean-up")
    assert outbox.payloads("new") == ["later"]
