"""An operator refuses a pivot. The saga ends compensated with no charge, or completed with one."""

import pytest

from harness import unique, wait_until
from harness.agency import migrate

PARTICIPANT = """
    CREATE TABLE charges (trip text);
    CREATE TABLE faults (place text);
    CREATE FUNCTION on_command(message outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        command jsonb := outboxd.body(message);
    BEGIN
        IF outboxd.saga_accept(command) THEN
            ASSERT NOT EXISTS (SELECT FROM faults), 'the card reader is broken';
            INSERT INTO charges VALUES (command ->> 'saga_id');
            PERFORM outboxd.saga_answer(command, true);
        END IF;
    END $$;
    GRANT ALL ON charges, faults TO PUBLIC"""
RETRY = {"attempts": 1, "initial": "10ms"}


class Shop:
    """The orchestrator and the participant have a database each."""

    def __init__(self, new_database, broker, relays):
        self.trips, self.bank = new_database(), new_database()
        self.commands, replies = broker.create_topic(), broker.create_topic()
        self._relays = relays
        for database in (self.trips, self.bank):
            migrate(database, relays)
        self.bank.execute(PARTICIPANT)
        steps = f'[{{"name": "pay", "topic": "{self.commands}", "pivot": true, "timeout": "1h"}}]'
        self.trips.execute("SELECT outboxd.saga_define('s', %s::jsonb, %s)", steps, replies)
        self.trips.execute(
            "SELECT outboxd.saga_start('s', 'trip', jsonb_build_object('note', repeat('x', 2000)))"
        )
        self.outboxes = [
            {"name": unique("outbox"), "table": "outboxd.outbox", "postgres": database.url, "retry": RETRY}
            for database in (self.trips, self.bank)
        ]
        self.inboxes = [
            {
                "name": unique("inbox"),
                "topics": topic,
                "handler": handler,
                "postgres": database.url,
                "retry": RETRY,
            }
            for topic, handler, database in [
                (replies, "outboxd.saga_on_reply", self.trips),
                (self.commands, "on_command", self.bank),
            ]
        ]

    def start(self, *arguments):
        config = self._relays.write_config(*self.outboxes, inboxes=self.inboxes)
        return self._relays.command(*arguments, "-c", config)

    def run(self, *arguments, status=0):
        command = self.start(*arguments)
        assert command.wait() == status, command.log
        return command

    def drain(self, *boxes):
        for box in boxes:
            self.run("run", "--once", "--outbox", box["name"])

    def settle(self):
        self.drain(self.outboxes[0], self.inboxes[1], self.outboxes[1], self.inboxes[0])

    def outcome(self):
        return self.trips.value("SELECT state FROM outboxd.sagas"), self.bank.value(
            "SELECT count(*) FROM charges"
        )


@pytest.fixture
def shop(new_database, broker, relays):
    return Shop(new_database, broker, relays)


def dead_letter_the_command(shop, broker):
    broker.alter_topic(shop.commands, {"max.message.bytes": 100})
    shop.drain(shop.outboxes[0])
    broker.alter_topic(shop.commands, {"max.message.bytes": 100_000})
    assert broker.count(shop.commands) == 0


def test_a_dead_lettered_command_is_not_replayed_after_the_refusal(shop, broker):
    dead_letter_the_command(shop, broker)
    shop.run("saga", "resolve", "trip", "--refused")
    replay = shop.run("dlq", "replay", "--all")
    assert broker.count(shop.commands) == 0
    assert shop.outcome() == ("compensated", 0)
    assert shop.run("dlq", "list", "--open").output == ""

    letter = replay.log.partition("letter ")[2].partition(":")[0]
    shop.trips.execute("SELECT outboxd.forget('1 microsecond')")
    assert shop.run("dlq", "replay", letter, status=1).logged("resolved as refused")
    assert broker.count(shop.commands) == 0


def test_a_command_that_was_replayed_before_the_refusal_counts(shop, broker):
    dead_letter_the_command(shop, broker)
    shop.run("dlq", "replay", "--all")
    assert shop.run("saga", "resolve", "trip", "--refused").logged("asked to refuse it")
    shop.settle()
    assert shop.outcome() == ("completed", 1)


def test_a_command_that_its_participant_dead_lettered_has_no_effect_after_the_refusal(shop):
    shop.bank.execute("INSERT INTO faults DEFAULT VALUES")
    daemon = shop.start("run")
    daemon.wait_for_log("became dead letter")
    shop.run("saga", "resolve", "trip", "--refused")
    wait_until(lambda: shop.outcome() == ("compensated", 0), "the participant's refusal")
    shop.bank.execute("DELETE FROM faults")
    assert shop.run("dlq", "replay", "--all").output == "1 replayed, 0 failed\n"
    assert shop.outcome() == ("compensated", 0)


def test_a_command_that_is_still_in_the_outbox_is_taken_back(shop):
    shop.run("saga", "resolve", "trip", "--refused")
    shop.settle()
    assert shop.outcome() == ("compensated", 0)


def test_force_does_without_the_participant(shop):
    shop.drain(shop.outboxes[0])
    shop.run("saga", "resolve", "trip", "--refused")
    assert shop.outcome() == ("running", 0)
    shop.run("saga", "resolve", "trip", "--refused", "--force")
    assert shop.outcome() == ("compensated", 0)
