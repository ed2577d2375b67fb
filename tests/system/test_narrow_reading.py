"""Whatever reads from Kafka tells a narrow link from a silent one."""

import json
import random

import pytest

from harness.inbox import Inbox
from services.proxy import Direction

pytestmark = pytest.mark.slow


@pytest.fixture
def inbox(database, broker, relays):
    inbox = Inbox(database, broker, relays, partitions=12)
    inbox.install()
    return inbox


@pytest.mark.parametrize(("rate", "count", "size"), [(600_000, 1200, 8000), (90_000, 1, 900_000)])
def test_an_inbox_drains(inbox, kafka_proxy, rate, count, size):
    inbox.produce(*({"value": random.randbytes(size), "partition": n % 12} for n in range(count)))
    kafka_proxy.rate[Direction.TO_CLIENT] = rate
    relay = inbox.drain(top_level={"kafka": {"brokers": kafka_proxy.address}})
    assert relay.logged(f" {count} handled, 0 repeated")
    assert not relay.logged("error")


def test_a_letter_is_read_and_replayed(inbox, kafka_proxy, database):
    database.execute("ALTER TABLE seen ADD CONSTRAINT refuse CHECK (false)")
    inbox.produce({"value": random.randbytes(900_000)})
    inbox.drain()
    database.execute("ALTER TABLE seen DROP CONSTRAINT refuse")
    kafka_proxy.rate[Direction.TO_CLIENT] = 55_000
    replay = inbox.command(
        "dlq", "replay", "--all", "--json", top_level={"kafka": {"brokers": kafka_proxy.address}}
    )
    assert replay.wait() == 0, replay.log
    assert json.loads(replay.output)["replayed"]
    assert inbox.count() == 1


def test_an_inbox_replaces_connections_that_have_gone_silent(inbox, kafka_proxy):
    inbox.start(top_level={"kafka": {"brokers": kafka_proxy.address}})
    inbox.add(range(12))
    inbox.wait_for(12)
    kafka_proxy.strand()
    inbox.add(range(12, 24))
    inbox.assert_handled(range(24))


def test_claims_shrink_to_what_the_link_to_postgres_carries(relays, outbox, database, postgres_proxy):
    database.execute(
        f"INSERT INTO {outbox.table} (key, payload) "
        "SELECT 'k', rpad(n::text, 100000) FROM generate_series(1, 30) n"
    )
    postgres_proxy.rate[Direction.TO_CLIENT] = 1_000_000
    relays.drain(outbox.config(claim_timeout="1s", postgres=database.url_at(postgres_proxy.address)))
    assert [int(payload) for payload in outbox.delivered()] == list(range(1, 31))
