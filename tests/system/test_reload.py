"""`outboxd reload`, and the trial of a new config."""

import signal

import pytest

from harness import wait_until
from harness.inbox import Inbox
from harness.monitor import Monitor
from harness.tenants import Tenants
from harness.writer import flowing
from services.ports import HOST, reserve_port

WAITERS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def daemon(relays, outbox):
    """Gives its config's path."""
    path = relays.write_config(outbox.config())
    relays.command("run", "-c", path).wait_for_log("relaying")
    return path


def test_config_that_does_not_fit_is_refused_and_the_old_one_works_on(
    relays, outbox, database, broker, daemon
):
    inbox, tenants = Inbox(database, broker, relays), Tenants(database, broker)
    inbox.install()
    tenants.create_many(2)
    nowhere = f"{HOST}:{reserve_port()}"
    refused = [
        ('no column "kk"', [outbox.config(key="kk")], {}),
        ("sent: ", [outbox.config(sent="stat = 'sent'")], {}),
        ("unknown key", [outbox.config(kye="key")], {}),
        ("connecting to PostgreSQL", [outbox.config(postgres=database.url_at(nowhere))], {}),
        ("Kafka does not answer", [outbox.config(kafka={"brokers": nowhere})], {}),
        (tenants.name, [outbox.config(), tenants.config(key="kk")], {}),
        (inbox.name, [outbox.config()], {"inboxes": [inbox.config(handler="no_such_handler")]}),
    ]
    with flowing(outbox):
        for cause, outboxes, top_level in refused:
            relays.write_config(*outboxes, **top_level).replace(daemon)
            assert cause in relays.finish("reload", "-c", daemon, status=1).log
        assert "stopping" not in relays.started[0].log

        database.execute("ALTER TABLE tenant_0.outbox DROP key")
        relays.write_config(outbox.config(batch_size=7), tenants.config()).replace(daemon)
        assert relays.finish("reload", "-c", daemon).output == "reloaded\n"
        tenants.add("tenant_1")
        tenants.expect({"tenant_1": ["1"]})


def test_hup_is_tried_too_and_a_broken_outbox_that_is_unchanged_holds_nothing_up(relays, outbox):
    monitor, broken = Monitor(), outbox.config(table="missing")
    relay = relays.start(outbox.config(), broken, http=monitor.config)
    monitor.wait_for(state="relaying")
    relays.reload(outbox.config(key="kk"), broken, http=monitor.config)
    assert relay.logged("reload refused.*kk")
    monitor.wait_for(name=outbox.table, state="relaying")
    assert monitor.request("/reload", "POST")[0] == 405
    relays.reload(outbox.config(key="payload"), broken, http=monitor.config)
    outbox.add("k", "new key")
    assert outbox.broker.wait_for_records(outbox.topic, 1)[0].key == b"new key"


def test_later_request_replaces_a_trial_that_hangs_and_a_stop_ends_one(relays, outbox, database, daemon):
    database.execute(f"CREATE TABLE locked (LIKE {outbox.table} INCLUDING ALL)")
    hanging = outbox.config(), outbox.config(table="locked", claim_timeout="10m")

    def hang():
        waiters = set(database.column(WAITERS))
        relays.write_config(*hanging).replace(daemon)
        command = relays.command("reload", "-c", daemon)
        wait_until(lambda: set(database.column(WAITERS)) - waiters, "the trial to meet the lock")
        return command

    with database.connect() as migration:
        migration.execute("BEGIN; LOCK locked")
        first = hang()
        relays.write_config(outbox.config(batch_size=7)).replace(daemon)
        relays.finish("reload", "-c", daemon)
        assert first.wait() == 0
        last = hang()
        relays.started[0].stop()
        assert (last.wait(), "is stopping" in last.log) == (1, True)


def test_every_daemon_of_that_config_is_asked_and_no_other(relays, outbox, daemon):
    stranger = relays.start(outbox.config())
    second = relays.command("run", "-c", daemon)
    stranger.wait_for_log("standing by"), second.wait_for_log("standing by")
    relays.finish("reload", "-c", daemon)
    assert [relay.logged("reloaded") for relay in (relays.started[0], second, stranger)] == [
        True,
        True,
        False,
    ]
    with second.frozen():
        assert "has not answered" in relays.finish("reload", "-c", daemon, "--timeout", "2s", status=1).log
    relays.started[0].stop(), second.stop(signal.SIGINT)
    assert "no daemon here runs" in relays.finish("reload", "-c", daemon, status=1).log
