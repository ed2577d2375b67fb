"""A new slot waits for every open transaction of its server, so these tests have a server to themselves."""

import pytest

from harness.wal import WalOutbox, drop_slots
from services import Postgres, running


@pytest.fixture(scope="session", autouse=True)
def own_postgres():
    server = Postgres({"autovacuum": "off", "max_prepared_transactions": 3})
    with running(server):
        yield server


@pytest.fixture(autouse=True)
def _no_slot_is_left(database):
    yield
    drop_slots(database)


@pytest.fixture
def outbox(database, broker):
    return WalOutbox(database, broker)


@pytest.fixture
def streaming(relays, outbox):
    """Start a relay, and return it once it reads the slot."""

    def start(top_level=None, **overrides):
        relay = relays.start(outbox.config(**overrides), **(top_level or {}))
        relay.wait_for_log("reading replication slot .* from")
        return relay

    return start
