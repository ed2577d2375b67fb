"""The checks that the other tests lean on can themselves fail."""

import time
from contextlib import closing

import psycopg
import pytest
from kafka import KafkaAdminClient, KafkaProducer

from harness import Record, Relay, Tally, tally
from services import Direction


@pytest.mark.parametrize(
    ("arrived", "expected"),
    [
        ("a0 a2 b1", Tally()),
        ("a0 a2", Tally(lost=1)),
        ("a0 b1 a2 b3", Tally(phantom=1)),
        ("a2 b1 a0", Tally(reordered=1)),
        ("a0 b1 a2 a0", Tally(repeated=1)),
    ],
)
def test_tally_finds_each_kind_of_fault(arrived, expected):
    records = [Record(event[:1], event[1:], [], 0, 0) for event in arrived.encode().split()]
    assert tally(records, 3) == expected


def test_sanitizer_report_fails_a_run_that_exits_0(tmp_path):
    relay = Relay(
        ["sh", "-c", "echo 'ERROR: LeakSanitizer: detected memory leaks' >&2"], tmp_path / "relay", {}
    )
    with pytest.raises(AssertionError, match="sanitizer"):
        relay.wait()


def test_proxy_delays_each_direction(database, postgres_proxy):
    with psycopg.connect(database.url_at(postgres_proxy.address), autocommit=True) as connection:
        postgres_proxy.delay = {Direction.TO_SERVER: 0.1, Direction.TO_CLIENT: 0.2}
        asked = time.time()
        (executed,) = connection.execute("SELECT date_part('epoch', clock_timestamp())").fetchone()
        assert executed - asked >= 0.1
        assert time.time() - executed >= 0.2


def test_kafka_client_cannot_go_round_the_proxy(kafka_proxy):
    with closing(KafkaAdminClient(bootstrap_servers=kafka_proxy.address)) as client:
        assert [node["port"] for node in client.describe_cluster()["brokers"]] == [kafka_proxy.port]


def test_only_committed_transactions_are_read(outbox, broker):
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=outbox.topic)) as producer:
        producer.init_transactions()
        for value, end in [(b"kept", producer.commit_transaction), (b"undone", producer.abort_transaction)]:
            producer.begin_transaction()
            producer.send(outbox.topic, value).get()
            end()
    broker.wait_for_transactions(outbox.topic)
    assert outbox.delivered() == ["kept"]
    assert [record.value for record in broker.uncommitted.records(outbox.topic)] == [b"kept", b"undone"]
