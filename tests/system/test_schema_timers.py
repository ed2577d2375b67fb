"""`outboxd run` drives the schema's timers, and reports its figures."""

import json
import subprocess

from harness import wait_until
from harness.inbox import Inbox
from harness.monitor import Monitor

OUTBOX = {"table": "outboxd.outbox"}
SESSIONS = "SELECT application_name FROM pg_stat_activity WHERE usename = %s"


def test_a_delayed_event_goes_out_with_no_other_key_in_the_config(database, broker, relays):
    inbox = Inbox(database, broker, relays)
    inbox.install()
    relays.start(OUTBOX)
    emit = """SELECT outboxd.emit(%s, 'k', '{"a": 1}', '{"h": "v"}', now() + '0.5 s')::text"""
    event = database.value(emit, inbox.topic)
    (record,) = broker.wait_for_records(inbox.topic, 1)
    assert (record.key, record.value) == (b"k", b'{"a": 1}')
    assert record.headers == {"id": event.encode(), "h": b"v"}


def test_run_once_sends_what_has_come_due(database, broker, relays):
    inbox = Inbox(database, broker, relays)
    inbox.install()
    database.execute("SELECT outboxd.emit(%s, 'k', '1', NULL, now() + '1 h')", inbox.topic)
    database.execute("UPDATE outboxd.scheduled SET deliver_at = now()")
    relays.drain(OUTBOX)
    assert broker.count(inbox.topic) == 1


def test_the_timers_hold_no_connection_until_the_schema_is_installed(database, broker, relays, outbox):
    relays.start(outbox.config(), outbox.config(name="second", pending="state = 'other'")).wait_for_log(
        "relaying"
    )
    database.wait_for_polls()
    wait_until(lambda: len(database.column(SESSIONS, database.role)) == 2, "the outboxes' sessions alone")

    Inbox(database, broker, relays).install()
    database.execute("SELECT outboxd.inbox_claim('c', 'm', '1 ms')")
    wait_until(lambda: database.value("SELECT count(*) FROM outboxd.inbox") == 0, "the claim to expire")
    assert sum("timers" in name for name in database.column(SESSIONS, database.role)) == 1


def test_the_figures_of_each_database_are_reported_once(new_database, database, broker, relays):
    inbox = Inbox(database, broker, relays)
    inbox.install()
    database.execute("""
        SELECT outboxd.saga_define('a "b"', '[{"name": "only", "topic": "nowhere"}]');
        SELECT outboxd.saga_start('a "b"', 'one', '{}');
        SELECT outboxd.escrow_stock('seat', 5), outboxd.escrow_reserve('hold', 'seat', 1)""")
    other = new_database()
    other.execute(f"GRANT CREATE ON DATABASE {other.name} TO {other.role}")
    elsewhere = {**OUTBOX, "postgres": other.url}
    assert relays.command("migrate", "-c", relays.write_config(elsewhere)).wait() == 0
    twin = inbox.config(name=f"{inbox.name}2", postgres=f"{database.url}?connect_timeout=9")
    monitor = Monitor()
    inbox.add([1, 1])
    relays.start(elsewhere, inboxes=[inbox.config(), twin], http=monitor.config)

    labels = f'server="{database.address}",database="{database.name}"'
    expected = {
        f'outboxd_inbox_handled_total{{inbox="{inbox.name}"}} 1',
        f'outboxd_inbox_repeated_total{{inbox="{inbox.name}"}} 1',
        f'outboxd_inbox_lag_records{{inbox="{inbox.name}"}} 0',
        f'outboxd_saga_running_age_seconds_count{{{labels},saga="a \\"b\\""}} 1',
        f"outboxd_escrow_holds_outstanding{{{labels}}} 1",
        f'outboxd_escrow_holds_outstanding{{server="{other.address}",database="{other.name}"}} 0',
    }
    wait_until(lambda: expected <= set(monitor.request("/metrics")[1].splitlines()), "the metrics")
    metrics = monitor.request("/metrics")[1]
    assert metrics.count("outboxd_timers_running{") == 2
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    schemas = {schema["database"]: schema for schema in json.loads(monitor.request("/status")[1])["schemas"]}
    assert [(saga["saga"], saga["running"]) for saga in schemas[database.name]["sagas"]] == [('a "b"', 1)]


def test_a_schema_of_another_version_is_reported_and_left_alone(database, broker, relays, outbox):
    Inbox(database, broker, relays).install()
    database.execute("INSERT INTO outboxd.migrations VALUES (999, 'future')")
    monitor = Monitor()
    relays.start(outbox.config(), http=monitor.config).wait_for_log("timers .* do not run: .* version 999")
    monitor.wait_for_code("/readyz", 200)
    assert f'database="{database.name}"}} 0' in monitor.request("/metrics")[1]
