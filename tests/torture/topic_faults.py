"""Topics and partitions that come late, and topics that are made anew."""

from collections.abc import Iterator
from random import Random

from .outbox_stage import OutboxStage
from .table import Row


def create_topic_late(stage: OutboxStage, dice: Random) -> Iterator[None]:
    topic = stage.topics.new_name()
    waiting = _rows_of_some_keys(stage, dice, topic, "late-topic")
    # Rows that go, and a dead letter, leave gaps before them in the table.
    stage.send_past(Row(stage.topics.main, waiting[0].key), Row(None, None, is_bad=True), *waiting)
    yield
    stage.table.add(*waiting)
    stage.topics.create(topic, dice.randint(1, 3))
    stage.table.add(*waiting)


def create_partition_late(stage: OutboxStage, dice: Random) -> Iterator[None]:
    topic, key = stage.topics.create(), stage.table.new_key("late-partition")
    present, missing = Row(topic, key, partition=0), Row(topic, key, partition=1)
    stage.send_past(*[present] * dice.randint(0, 2), missing, present)
    yield
    stage.send_past(present, missing)
    stage.topics.widen(topic, 2)


def remake_topic(stage: OutboxStage, dice: Random) -> Iterator[None]:
    """The relays know the old one, and may or may not see that it is gone."""
    before, after = dice.choice([(4, 1), (4, 3), (3, 3), (2, 5)])
    topic = stage.topics.create(partitions=before)
    rows = _rows_of_some_keys(stage, dice, topic, "remade")
    stage.table.add(*rows)
    stage.catch_up()
    stage.topics.delete(topic)
    if dice.random() < 0.5:
        stage.table.add(*rows)
        yield
    stage.topics.create(topic, after)
    stage.table.add(*rows)


def remake_dead_letter_topic(stage: OutboxStage, _dice: Random) -> None:
    """It is left to the relays to create it again."""
    bad = [Row(None, stage.table.new_key("remade-letters"), is_bad=True)] * 3
    stage.table.add(*bad)
    stage.catch_up()
    stage.topics.delete(stage.topics.dead_letters)
    stage.table.add(*bad)


def _rows_of_some_keys(stage: OutboxStage, dice: Random, topic: str, purpose: str) -> list[Row]:
    return [Row(topic, stage.table.new_key(purpose)) for _ in range(12)] * dice.randint(2, 4)
