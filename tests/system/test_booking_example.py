"""The booking example in sql/examples, with all its services in one database."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import pytest

from harness import Database, Relays
from harness.schema import SQL, Event, Schema, booking_handler

TRIPS, SEATS, ROOMS = 120, 100, 50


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


def play_badly(schema: Schema, chance: random.Random, rounds: int) -> Counter[str]:
    """Lose, repeat, delay and reorder commands and replies, and run clocks out at any moment."""
    faults: Counter[str] = Counter()
    on_the_way: list[tuple[int, Event]] = []
    for now in range(rounds):
        for event in schema.take():
            (fault,) = chance.choices(["none", "lost", "repeated", "late"], [5, 2, 1, 2])
            faults[fault] += 1
            delays = {
                "none": [0],
                "lost": [],
                "repeated": [0, chance.randrange(9)],
                "late": [chance.randrange(15)],
            }
            on_the_way += [(now + delay, event) for delay in delays[fault]]
        chance.shuffle(on_the_way)
        deliver(schema, [event for at, event in on_the_way if at == now], consumer=f"forgetful {now}")

        schema.run_timers()
        impatient = [f"trip {n}" for n in range(TRIPS) if chance.random() < 0.6]
        schema.execute(
            "UPDATE outboxd.saga_runs SET due_at = now() WHERE due_at IS NOT NULL AND saga_id = ANY (%s)",
            impatient,
        )
        schema.run_timers()
        schema.execute("DELETE FROM email.full_mailboxes WHERE guest = %s", now)
    deliver(schema, [event for at, event in on_the_way if at >= rounds], consumer="last")
    return faults


def deliver(schema: Schema, events: list[Event], consumer: str) -> None:
    """A new consumer has no claims, so it is left to the saga functions to tell repeats."""
    for topic in sorted({event.topic for event in events}):
        schema.handle(booking_handler(topic), *(e for e in events if e.topic == topic), consumer=consumer)


@pytest.mark.parametrize("seed", [1, 2])
def test_bookings_end_whole_or_not_at_all_whatever_becomes_of_their_messages(
    schema: Schema, seed: int
) -> None:
    chance = random.Random(seed)
    # No retry comes due by itself, so the seed alone decides.
    steps = "SELECT jsonb_agg(to_jsonb(s) - '{stage,attempts,max_backoff}'::text[] || %s::jsonb\n"
    steps += "|| jsonb_build_object('pivot', stage = 'pivot')) FROM outboxd.saga_definitions, unnest(steps) s"
    schema.call("saga_define", "booking", schema.value(steps, '{"timeout": "1h", "backoff": "1h"}'))
    schema.execute(
        "SELECT outboxd.escrow_stock('LH400', %s), outboxd.escrow_stock('Astoria', %s)", SEATS, ROOMS
    )
    for guest in range(TRIPS):
        schema.execute("INSERT INTO payment.cards VALUES (%s, %s)", guest, chance.choice([0, 900, 900, 900]))
        schema.execute("SELECT trips.book(%s, %s, 'LH400', 'Astoria', 100)", f"trip {guest}", guest)
    schema.execute("INSERT INTO email.full_mailboxes SELECT generate_series(0, 39)")

    assert len(play_badly(schema, chance, rounds=40)) == 4
    while schema.value("SELECT count(*) FROM outboxd.sagas WHERE finished_at IS NULL"):
        schema.deliver_bookings()
        schema.skip_to_deadlines()
    schema.deliver_bookings()

    completed = sorted(schema.column("SELECT saga_id FROM outboxd.sagas WHERE state = 'completed'"))
    for table in ["payment.charges", "email.confirmations", "loyalty.awards"]:
        assert sorted(schema.column(f"SELECT trip FROM {table}")) == completed
    kept = schema.column("SELECT hold_id FROM outboxd.escrow_holds WHERE state IN ('held', 'committed')")
    assert sorted(kept) == [f"{what} for {trip}" for what in ("room", "seat") for trip in completed]
    assert schema.call("escrow_available", "LH400") == SEATS - len(completed)
    assert schema.call("escrow_available", "Astoria") == ROOMS - len(completed)
    undone = "SELECT DISTINCT saga_id FROM outboxd.saga_timeline WHERE action = 'undo'"
    assert not set(schema.column(undone)) & set(completed)

    causes = set(schema.column("SELECT split_part(last_error, ':', 1) FROM outboxd.sagas"))
    refusals = {f"{step} was refused" for step in ("flight", "hotel", "payment")}
    assert causes == {None, *refusals, "flight did not answer", "hotel did not answer"}


def test_the_sql_in_the_docs_runs_and_gives_what_it_says(schema: Schema) -> None:
    """A block that starts with a file's name quotes it. In the others, `-- gives X` follows a statement."""
    for page in ["inbox", "escrow", "sagas"]:
        blocks = re.findall(r"```sql\n(.*?)```", (SQL.parent / "docs" / f"{page}.md").read_text(), re.DOTALL)
        assert blocks
        for block in blocks:
            if quote := re.fullmatch(r"-- (sql/\S+)\n(.*)", block, re.DOTALL):
                assert quote[2] in (SQL.parent / quote[1]).read_text()
                continue
            for sql, expected in re.findall(r"(.+?)(?:-- gives ([^\n]*)\n|\Z)", block, re.DOTALL):
                cursor = schema.execute(sql)
                while cursor.nextset():
                    pass
                if expected:
                    result = cursor.pgresult
                    row = [result.get_value(0, column) for column in range(result.nfields)]
                    assert ", ".join("null" if v is None else v.decode() for v in row) == expected, sql
            schema.deliver_bookings()
