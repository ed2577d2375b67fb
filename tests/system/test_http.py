"""The routes that probes, Prometheus and people ask."""

import socket
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import wait_until
from harness.monitor import Monitor
from services.ports import HOST


@pytest.fixture
def monitor():
    return Monitor()


def metrics(monitor, outbox_name):
    """Return one outbox's samples, by name and the values of any other labels."""
    families = text_string_to_metric_families(monitor.request("/metrics")[1])
    samples = [sample for family in families for sample in family.samples]
    return {
        " ".join([s.name, *(value for label, value in s.labels.items() if label != "outbox")]): s.value
        for s in samples
        if s.labels.get("outbox", outbox_name) == outbox_name
    }


def test_metrics_count_what_happened_whatever_the_name(relays, outbox, monitor):
    name = 'a "b" \\ é'
    outbox.add_series(range(50))
    outbox.add("secret-key", "secret-payload", headers="[1]")
    config = outbox.config(name=name, dead_letter={"topic": outbox.dead_letter_topic})
    relays.start(config, http=monitor.config)
    monitor.wait_for(name=name, published=50, dead_letters=1, backlog=0, held_count=0)

    found = metrics(monitor, name)
    expected = {
        "outboxd_events_published_total": 50,
        "outboxd_dead_letters_total": 1,
        "outboxd_errors_total settling": 0,
        "outboxd_backlog_events": 0,
        "outboxd_oldest_pending_age_seconds": 0,
        "outboxd_delivery_seconds_count": 50,
        "outboxd_delivery_seconds_bucket 10": 50,
        "outboxd_delivery_seconds_bucket +Inf": 50,
        "outboxd_held_keys": 0,
        "outboxd_owner": 1,
        "outboxd_state relaying": 1,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["outboxd_errors_total row"] >= 2
    assert found["outboxd_retries_total"] >= 1
    assert any(key.startswith("outboxd_build_info ") for key in found)
    assert "secret" not in monitor.request("/metrics")[1]
    assert "secret-payload" not in monitor.request("/status")[1]


def test_status_says_what_is_held_and_why(relays, outbox, monitor):
    outbox.add("stuck", "1", topic="not a topic")
    outbox.add("stuck", "2", topic="not a topic")
    relays.start(outbox.config(dead_letter={"max_per_minute": 0}), http=monitor.config)
    status = wait_until(lambda: (s := monitor.wait_for(backlog=2))["held"] and s, "a hold")
    assert status["state"] == "relaying"
    assert status["held"][0]["row"] == "1"
    assert status["held"][0]["attempts"] >= 1
    assert "topic" in status["held"][0]["reason"]
    assert status["recent_errors"][0]["kind"] == "row"


def test_outage_is_healthy_but_not_ready(relays, outbox, monitor, postgres_proxy):
    url = outbox.database.url_at(postgres_proxy.address)
    relays.start(outbox.config(claim_timeout="1s"), http=monitor.config, postgres=url)
    monitor.wait_for_code("/readyz", 200)
    postgres_proxy.silence()
    assert "PostgreSQL" in monitor.wait_for(state="outage")["error"]
    assert (monitor.request("/healthz")[0], monitor.request("/readyz")[0]) == (200, 503)
    postgres_proxy.resume()
    monitor.wait_for_code("/readyz", 200)


def test_one_stopped_outbox_makes_the_daemon_unready(relays, outbox, monitor):
    relays.start(outbox.config(), outbox.config(table="missing"), http=monitor.config)
    monitor.wait_for(name=outbox.table, state="relaying")
    monitor.wait_for(name="missing", state="stopped", backlog=None)
    code, body = monitor.request("/readyz")
    assert code == 503
    assert 'table "missing" does not exist' in body


def test_standby_is_ready_and_owns_nothing(relays, outbox, monitor):
    relays.start(outbox.config()).wait_for_log("relaying")
    relays.start(outbox.config(), http=monitor.config)
    monitor.wait_for(state="standby")
    assert monitor.request("/readyz")[0] == 200
    assert metrics(monitor, outbox.table)["outboxd_owner"] == 0


def test_lanes_are_summed(relays, outbox, monitor):
    outbox.add_series(range(200), keys=50)
    relays.start(outbox.config(lanes=3), http=monitor.config)
    monitor.wait_for(state="relaying", published=200, lanes=3, lanes_owned=3)


def test_drain_counts_what_is_left_once_however_many_lanes(relays, outbox):
    outbox.add("k", "x", topic="not a topic")
    config = outbox.config(lanes=2, dead_letter={"max_per_minute": 0})
    relay = relays.start(config, options=["--once", "--timeout", "1500ms"])
    assert relay.wait() == 1
    assert relay.logged(": 1 row is still pending")


def test_slow_clients_delay_no_event_and_are_limited(relays, outbox, monitor):
    relays.start(outbox.config(), http=monitor.config)
    monitor.wait_for_code("/readyz", 200)
    assert (monitor.request("/status", "POST")[0], monitor.request("/nothing")[0]) == (405, 404)
    with ExitStack() as clients:
        for number in range(32):
            clients.enter_context(socket.create_connection((HOST, monitor.port))).sendall(b"GET /met")
            if number == 20:
                assert monitor.request("/healthz")[0] == 200
        assert monitor.request("/healthz")[0] == 0
        outbox.add_series(range(100))
        outbox.wait_until_drained()
    monitor.wait_for_code("/healthz", 200)


def test_address_in_use_is_an_error_at_the_start(relays, outbox, monitor):
    with socket.create_server((HOST, monitor.port)):
        relay = relays.start(outbox.config(), http=monitor.config)
        assert relay.wait() == 1
    assert relay.logged("http.listen: cannot listen on .* already in use")


def test_health_command_follows_the_daemon(relays, outbox, monitor):
    path = relays.write_config(outbox.config(), http={"listen": f":{monitor.port}"})
    assert relays.command("health", "-c", path).wait() == 1
    relays.command("run", "-c", path)
    monitor.wait_for_code("/healthz", 200)
    assert relays.command("health", "-c", path, env={"http_proxy": Monitor().url}).wait() == 0
    without = relays.command("health", "-c", relays.write_config(outbox.config()))
    assert without.wait() == 1
    assert without.logged("no http.listen")
