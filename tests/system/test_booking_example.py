"""The booking example in sql/examples, with all its services in one database."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from harness import Database, Relays
from harness.schema import Schema


@pytest.fixture
def schema(database: Database, relays: Relays) -> Iterator[Schema]:
    with closing(Schema(database, relays)) as schema:
        schema.install_booking()
        yield schema


def test_trips_complete_or_are_compensated(schema: Schema) -> None:
    schema.execute("""
        SELECT outboxd.escrow_stock('LH400', 10), outboxd.escrow_stock('Astoria', 10);
        SELECT outboxd.escrow_stock('Ritz', 0);
        INSERT INTO payment.cards VALUES (1, 500), (2, 0), (3, 500), (4, 500);
        INSERT INTO email.full_mailboxes VALUES (4);
        SELECT trips.book('fine', 1, 'LH400', 'Astoria', 300);
        SELECT trips.book('declined', 2, 'LH400', 'Astoria', 300);
        SELECT trips.book('no room', 3, 'LH400', 'Ritz', 300);
        SELECT trips.book('no mail', 4, 'LH400', 'Astoria', 300)""")
    schema.deliver_bookings()
    states = "SELECT saga_id, state, last_error FROM outboxd.sagas ORDER BY number"
    assert schema.execute(states).fetchall() == [
        ("fine", "completed", None),
        ("declined", "compensated", "payment was refused: the card was declined"),
        ("no room", "compensated", "hotel was refused: no room is left"),
        ("no mail", "running", "email was refused: the mailbox is full"),
    ]

    schema.execute("DELETE FROM email.full_mailboxes")
    schema.skip_to_deadlines()
    schema.deliver_bookings()
    assert schema.execute(states).fetchall()[-1] == ("no mail", "completed", None)
    assert [schema.call("escrow_available", name) for name in ("LH400", "Astoria")] == [8, 8]
    for table in ["payment.charges", "email.confirmations", "loyalty.awards"]:
        assert schema.column(f"SELECT trip FROM {table} ORDER BY 1") == ["fine", "no mail"]
