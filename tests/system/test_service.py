"""Reloading, and what systemd is told."""

import signal
import socket
from contextlib import closing

import pytest

from harness import Gate, Outbox
from harness.monitor import Monitor, Supervisor
from services.ports import HOST


@pytest.fixture
def supervisor():
    with closing(Supervisor()) as supervisor:
        yield supervisor


def sessions_of(outbox):
    sql = "SELECT pid FROM pg_stat_activity WHERE application_name LIKE %s"
    return outbox.database.column(sql, f"outboxd % {outbox.table}")


def test_reload_restarts_only_what_changed(relays, database, broker):
    kept, changed, removed, added = (Outbox(database, broker) for _ in range(4))
    relays.start(kept.config(), changed.config(), removed.config())
    database.wait_for_sessions(3)
    before = sessions_of(kept)
    assert before

    monitor = Monitor()
    relays.reload(
        added.config(), changed.config(payload="upper(payload)"), kept.config(), http=monitor.config
    )
    for outbox in removed, kept, changed, added:
        outbox.add("k", "x")
    for outbox in kept, changed, added:
        monitor.wait_for(name=outbox.table, published=1)
    assert [outbox.delivered() for outbox in (kept, changed, removed, added)] == [["x"], ["X"], [], ["x"]]
    assert sessions_of(kept) == before


def test_reloads_in_a_backlog_repeat_and_reorder_nothing(relays, outbox):
    outbox.add_series(range(20_000))
    relays.start(outbox.config(batch_size=10))
    for number in range(4):
        outbox.wait_for("sent", outbox.count("sent") + 1)
        relays.reload(outbox.config(batch_size=10, name=f"{outbox.table}-{number}"))
    assert outbox.count("new") > 0, "the reloads were meant to interrupt the backlog"
    relays.reload(outbox.config())
    outbox.assert_arrived_in_order(20_000)


def test_refused_reload_changes_nothing(relays, outbox):
    monitor, taken = Monitor(), Monitor()
    relay = relays.start(outbox.config(), http=monitor.config)
    monitor.wait_for_code("/readyz", 200)
    relays.reload(outbox.config(paylod="key"), http=monitor.config)
    assert relay.logged("reload refused.*paylod")
    with socket.create_server((HOST, taken.port)):
        relays.reload(outbox.config(payload="key"), http=taken.config)
    assert relay.logged("reload refused.*already in use")
    assert "outboxd_last_reload_successful 0" in monitor.request("/metrics")[1]
    outbox.add("k", "x")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["x"]

    relays.reload(outbox.config(), http=taken.config)
    assert "outboxd_last_reload_successful 1" in taken.request("/metrics")[1]
    assert monitor.request("/healthz")[0] == 0


def test_daemon_answers_while_a_reload_waits_for_a_batch(relays, outbox):
    monitor, gate = Monitor(), Gate(outbox, at_commit=False)
    outbox.add_series(range(1))
    relay = relays.start(outbox.config(claim_timeout="1m"), http=monitor.config)
    gate.wait_for_arrival()
    relays.reload(outbox.config(batch_size=5), http=monitor.config, wait=False)
    relay.wait_for_log("which has changed")
    assert monitor.request("/healthz")[0] == 200
    assert not relay.logged("reloaded")
    gate.open()
    relay.wait_for_log("reloaded")
    outbox.add_series(range(1, 2))
    outbox.assert_arrived_in_order(2)


def test_systemd_hears_of_each_stage(relays, outbox, supervisor):
    relay = relays.start(outbox.config(), env=supervisor.env)
    supervisor.read_until("READY=1")
    outbox.add_series(range(3))
    supervisor.read_until("STATUS=1 relaying; 3 sent")
    for config in outbox.config(batch_size=5), outbox.config(batch_size="many"):
        relays.reload(config, wait=False)
        assert "MONOTONIC_USEC=" in supervisor.read_until("RELOADING=1")[-1]
        supervisor.read_until("READY=1")
    supervisor.read_until("reload refused")
    relay.send(signal.SIGTERM)
    supervisor.read_until("STOPPING=1")
    assert relay.wait() == 0


def test_systemd_is_asked_to_wait_for_the_longest_batch(relays, outbox, supervisor):
    """A reload may still be waiting for a batch of the old config."""
    relay = relays.start(outbox.config(claim_timeout="5m"), env=supervisor.env)
    supervisor.read_until("READY=1")
    relays.reload(outbox.config())
    relay.send(signal.SIGTERM)
    said = dict(line.split("=") for line in supervisor.read_until("STOPPING=1")[-1].splitlines())
    assert int(said["EXTEND_TIMEOUT_USEC"]) > 300_000_000
    assert relay.wait() == 0


def test_watchdog_is_fed_in_an_outage_and_starved_by_a_hang(relays, outbox, supervisor, postgres_proxy):
    """Both outboxes meet a silent server, but one has been told to wait for it for ever."""
    monitor = Monitor()
    url = outbox.database.url_at(postgres_proxy.address)
    postgres_proxy.silence()
    relays.start(
        outbox.config(name="hung", claim_timeout="1s", postgres=f"{url}?connect_timeout=0"),
        outbox.config(name="cut-off", claim_timeout="1s", postgres=f"{url}?connect_timeout=2"),
        http=monitor.config,
        env=supervisor.env,
    )
    supervisor.read_until("1 outage")
    assert "WATCHDOG=1" in supervisor.read_until("hung: a worker is stuck")
    assert monitor.request("/healthz")[0] == 503
    monitor.wait_for(name="cut-off", state="outage", stuck=False)

    # A new status line proves that the moment for a ping has come and gone.
    relays.reload(outbox.config(batch_size="many"), wait=False)
    assert "WATCHDOG=1" not in supervisor.read_until("reload refused")
    postgres_proxy.resume()
    supervisor.read_until("WATCHDOG=1")
    supervisor.close()
