"""TLS and SASL against a real broker, which these tests share."""

import pytest

from harness import Broker
from services import SecureKafka, running, self_signed


@pytest.fixture(scope="module")
def server():
    server = SecureKafka()
    with running(server):
        yield server


@pytest.fixture
def broker(server):
    return Broker(server.address)


@pytest.fixture
def config(outbox):
    outbox.add_series(range(10))
    return outbox.config(claim_timeout="2s", retry={"attempts": 1})


def tls(server, authority):
    properties = {"security.protocol": "ssl", "ssl.ca.location": str(authority)}
    return {"brokers": server.tls_address, "properties": properties}


def sasl(server, mechanism, password=SecureKafka.PASSWORD):
    properties = {
        "security.protocol": "sasl_ssl",
        "ssl.ca.location": str(server.certificate),
        "sasl.mechanism": mechanism,
        "sasl.username": server.USER,
        "sasl.password": password,
    }
    return {"brokers": server.sasl_address, "properties": properties}


def test_events_arrive_over_tls(relays, outbox, config, server):
    relays.drain(config, kafka=tls(server, server.certificate))
    outbox.assert_arrived_in_order(10)


def test_broker_with_an_unknown_certificate_gets_nothing(relays, outbox, config, server, tmp_path):
    another_authority, _ = self_signed(tmp_path)
    relays.start(config, kafka=tls(server, another_authority)).wait_for_log("certificate")
    assert outbox.count("new") == 10
    assert outbox.records() == []


def test_events_arrive_with_sasl_plain(relays, outbox, config, server, delivery):
    relay = relays.drain(
        {**config, "delivery": delivery}, kafka=sasl(server, "PLAIN"), log={"level": "debug"}
    )
    outbox.assert_arrived_in_order(10)
    assert server.PASSWORD not in relay.log


def test_wrong_password_is_an_outage_and_is_not_logged(relays, outbox, config, server):
    relay = relays.start(config, kafka=sasl(server, "PLAIN", "mistyped-Zr8"))
    relay.wait_for_log("authentication")
    relay.stop()
    assert outbox.count("new") == 10
    assert "mistyped-Zr8" not in relay.log
    assert not relay.logged("SCRAM")


@pytest.mark.parametrize("mechanism", SecureKafka.SCRAM_MECHANISMS)
def test_scram_works_or_the_log_says_why_it_cannot(relays, outbox, config, server, mechanism):
    relay = relays.start(config, kafka=sasl(server, mechanism))
    version = relay.librdkafka_version()
    if version >= (2, 6, 1):
        outbox.assert_arrived_in_order(10)
    else:
        relay.wait_for_log(r"librdkafka {}\.{}\.{} cannot use SCRAM with Kafka 4".format(*version))
        assert relay.logged(r"2\.6\.1 or later")
        assert outbox.count("new") == 10
    assert server.PASSWORD not in relay.log
