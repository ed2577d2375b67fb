"""Events of different tables have the same ids, and the inbox tells them from repeats."""

from contextlib import closing

import pytest
from kafka import KafkaConsumer

from harness import Outbox, unique, wait_until
from harness.schema import Event
from services import Standby, running

CLOUDEVENTS = {"source": {"text": "/shop"}, "type": {"text": "placed"}}


@pytest.fixture
def send(inbox, relays):
    """Relay all of each outbox's rows to the inbox's topic, also those that went before."""

    def send(*outboxes, **keys):
        for outbox in outboxes:
            outbox.database.execute(f"UPDATE {outbox.table} SET state = 'new', topic = %s", inbox.topic)
            relays.drain(outbox.config(**keys), postgres=outbox.database.url)

    return send


def filled(database, broker, numbers):
    outbox = Outbox(database, broker)
    outbox.add_series(numbers)
    return outbox


@pytest.mark.parametrize(
    "keys",
    [{}, {"event_id": "id"}, {"cloudevents": CLOUDEVENTS}, {"payload": "payload || clock_timestamp()"}],
    ids=["defaults", "event_id", "cloudevents", "changing payload"],
)
def test_equal_rows_of_other_tables_and_databases_are_no_repeats(inbox, send, new_database, broker, keys):
    here, there = new_database(), new_database()
    outboxes = [filled(database, broker, range(5)) for database in (here, here, there)]
    send(*outboxes, **keys)
    here.execute(f"ALTER TABLE {outboxes[0].table} RENAME TO renamed")
    outboxes[0].table = "renamed"
    send(outboxes[0], outboxes[2], **keys)
    assert inbox.drain().logged(" 15 handled, 10 repeated")


def test_an_id_that_is_unique_everywhere_goes_without_a_source(outbox, relays, database):
    database.execute(f"ALTER TABLE {outbox.table} ADD uuid uuid DEFAULT gen_random_uuid()")
    for keys in [{"id": "uuid", "order_by": "id"}, {"event_id": "'shop-' || id"}, {}]:
        outbox.add("k", "body")
        relays.drain(outbox.config(**keys))
    assert [record.source is not None for record in outbox.records()] == [False, False, True]


def test_ids_that_a_table_uses_again_are_no_repeats(inbox, send, outbox, database):
    for numbers in (range(5), range(5, 10)):
        database.execute(f"TRUNCATE {outbox.table} RESTART IDENTITY")
        outbox.add_series(numbers)
        send(outbox, outbox)
    assert inbox.drain().logged(" 10 handled, 10 repeated")


@pytest.mark.slow
def test_a_promoted_standby_repeats_the_old_events_and_has_new_ones_of_its_own(
    own_postgres, inbox, send, outbox
):
    outbox.add_series(range(5))
    standby = Standby(own_postgres)
    with running(standby):
        standby.promote()
        outbox.add("k", "only on the primary", id=6)
        send(outbox)
        outbox.database.fail_over(standby.url)
        outbox.database.url = outbox.database.url_at(standby.address)
        outbox.add("k", "only on the standby", id=6)
        send(outbox)
        assert inbox.drain(postgres=outbox.database.url).logged(" 7 handled, 5 repeated")


def test_a_letter_is_no_repeat_of_its_namesake_and_is_replayed_once(inbox, send, database, broker):
    first, second = filled(database, broker, [0]), filled(database, broker, [1])
    inbox.poison(1)
    send(first, second)
    assert inbox.drain().logged(" 1 handled, 0 repeated, 1 dead-lettered")
    inbox.cure()
    assert inbox.command("dlq", "replay", "--all").wait() == 0
    send(second)
    assert inbox.drain().logged(" 0 handled, 1 repeated")
    assert sorted(database.column("SELECT payload FROM seen")) == [b"0", b"1"]


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("sightings", "fresh"),
    [
        ("-1 a1 b1 a1 -1", "-1 b1"),
        ("-1 b2 a1", "-1 b2"),
        ("a1 -1 -2 b2 c2", "a1 -2 c2"),
        ("-1 -2", "-1"),
    ],
)
def test_a_sender_that_names_no_source_is_told_by_its_contents(schema, sightings, fresh, at_once):
    """Each word is the source, if any, and the payload of a record with the id 7."""
    schema.execute("""
        CREATE TABLE seen (place serial, word text);
        CREATE FUNCTION note(m outboxd.message) RETURNS void LANGUAGE sql
        AS $$ INSERT INTO seen (word) VALUES (m.headers ->> 'word') $$""")
    events = [
        Event("7", "t", "k", word[1], {"id": "7", "word": word, "outboxd.source": word[0].strip("-")})
        for word in sightings.split()
    ]
    for batch in [events] if at_once else [[event] for event in events]:
        schema.handle("note", *batch)
    assert schema.column("SELECT word FROM seen ORDER BY place") == fresh.split()


def test_claims_from_before_sightings_know_their_repeats_and_no_others(inbox, send, database, broker):
    first, second = filled(database, broker, range(5)), filled(database, broker, range(5, 10))
    send(first, event_id="id::text")
    inbox.produce(*({"value": b"filler", "headers": [("id", unique("id").encode())]} for _ in range(3000)))
    inbox.drain()
    database.execute("UPDATE outboxd.inbox SET sightings = NULL")
    send(second, first)
    assert inbox.drain().logged(" 5 handled, 5 repeated")
    payloads = database.column("SELECT payload FROM seen WHERE payload <> 'filler'")
    assert sorted(map(int, payloads)) == list(range(10))


def test_such_a_claim_is_not_explained_by_what_another_member_has_yet_to_handle(
    inbox, send, database, broker
):
    first, second = filled(database, broker, range(2)), filled(database, broker, range(2, 4))
    send(first, event_id="id::text", partition="id % 2")
    inbox.drain()
    database.execute("UPDATE outboxd.inbox SET sightings = NULL")
    send(second, partition="(id + 1) % 2")
    settings = {"group_id": inbox.group, "enable_auto_commit": False, "heartbeat_interval_ms": 100}
    with closing(KafkaConsumer(inbox.topic, bootstrap_servers=broker.address, **settings)) as idler:
        wait_until(lambda: idler.poll(100), "the other member to join")
        daemon = inbox.start()
        wait_until(lambda: idler.poll(100) is not None and inbox.count() == 3, "one partition's record")
    daemon.stop()
    inbox.drain()
    assert sorted(map(int, database.column("SELECT payload FROM seen"))) == list(range(4))


def test_a_record_that_such_a_claim_leaves_in_doubt_is_for_the_operator(inbox, send, database, broker):
    first, second = filled(database, broker, range(3)), filled(database, broker, range(3, 6))
    send(first, event_id="id::text", partition="0")
    inbox.drain()
    database.execute("UPDATE outboxd.inbox SET sightings = NULL")
    broker.delete_records(inbox.topic, before=3)
    send(first, event_id="id::text", partition="0")
    for _ in range(2):
        send(second, partition="0")
        assert inbox.drain(retry={"initial": "1m", "max": "1m"}).logged("dead letter .* may be a repeat")
    assert inbox.count() == 3

    replay = inbox.command("dlq", "replay", "--all")
    assert replay.wait() == 0, replay.log
    assert replay.output == "6 replayed, 0 failed\n"
    assert sorted(map(int, database.column("SELECT payload FROM seen"))) == list(range(6))
