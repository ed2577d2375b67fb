import pytest

from harness import Outbox
from services import running
from services.apicurio import Apicurio


@pytest.fixture(scope="session")
def registry():
    server = Apicurio()
    with running(server):
        yield server


@pytest.fixture
def top(registry):
    """The config's top-level keys."""
    return {"registry": {"url": registry.url}}


@pytest.fixture
def outbox(database, broker):
    outbox = Outbox(database, broker)
    database.execute(
        f"ALTER TABLE {outbox.table} ADD subject text, ADD version int, ADD message text, ADD body bytea"
    )
    return outbox
