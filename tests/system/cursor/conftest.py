import pytest

from harness.cursor import CursorOutbox


@pytest.fixture
def outbox(database, broker, relays):
    return CursorOutbox(database, broker, relays)
