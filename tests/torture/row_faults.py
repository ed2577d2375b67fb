"""Rows that are bad, locked or updated. A fault that yields lets others strike while its trouble lasts."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from random import Random

from .outbox_stage import OutboxStage
from .table import Row
from .topics import SMALL_LIMIT

ILLEGAL_TOPICS = [None, "", "two words", "..", "ü", "t" * 250]
# More than a topic takes by default.
OVERSIZE = 1_500_000
# Once they are settled under an old snapshot, a claim from the start passes over several hundred blocks.
DEAD_ROWS, DEAD_ROW_SIZE = 1500, 1500


def add_illegal_topic(stage: OutboxStage, dice: Random) -> Iterator[None]:
    key = stage.table.new_key("illegal-topic")
    good = Row(stage.topics.main, key)
    stage.table.add(good, Row(dice.choice(ILLEGAL_TOPICS), key, is_bad=True), good)
    yield


def add_failing_value(stage: OutboxStage, dice: Random) -> Iterator[None]:
    _add_among_good(stage, dice, _failing(stage))
    yield


def add_refused_row(stage: OutboxStage, dice: Random) -> Iterator[None]:
    good = Row(stage.topics.compacted, stage.table.new_key("refused"))
    stage.table.add(*[good] * dice.randint(0, 20), keyless(stage), *[good] * dice.randint(1, 20))
    yield


def add_oversized_row(stage: OutboxStage, dice: Random) -> Iterator[None]:
    _add_among_good(stage, dice, _oversized(stage, dice))
    yield


def mend_bad_row_at_once(stage: OutboxStage, dice: Random) -> None:
    """The update races with the dead letter."""
    ids = _add_among_good(stage, dice, dice.choice([_failing(stage), _oversized(stage, dice)]))
    time.sleep(dice.uniform(0, 0.04))
    stage.table.mend(ids)


def mend_bad_row_later(stage: OutboxStage, dice: Random) -> Iterator[None]:
    """Until then it holds its key, as no dead letter can be written."""
    with stage.servers.broker.writes_denied(stage.topics.dead_letters):
        ids = _add_among_good(stage, dice, dice.choice([_failing(stage), _oversized(stage, dice)]))
        stage.send_past()
        yield
        stage.table.mend(ids)


def refuse_settling(stage: OutboxStage, dice: Random) -> Iterator[None]:
    """A trigger raises an error, or leaves the rows pending."""
    stage.database.execute("INSERT INTO guard VALUES (%s)", dice.random() < 0.5)
    free = Row(stage.topics.main, stage.table.new_key("unsettled"))
    guarded = free._replace(is_guarded=True)
    letter = guarded._replace(topic=None, is_bad=True)
    stage.send_past(free, *[guarded] * dice.randint(1, 30), *[letter] * dice.randint(0, 1), free)
    yield
    # Whatever has struck has had its chance to send them again.
    stage.send_past()
    stage.database.execute("DELETE FROM guard")


def lock_rows(stage: OutboxStage, dice: Random) -> None:
    """Lock some fresh rows, whose keys have later rows that must not overtake them."""
    lock = "SELECT FROM outbox WHERE state = 'new' ORDER BY id LIMIT 5 FOR UPDATE SKIP LOCKED"
    with stage.database.connect() as someone:
        _keep_doing(lambda: someone.execute(lock), dice)


def touch_rows(stage: OutboxStage, dice: Random) -> None:
    _keep_doing(stage.table.touch_some, dice)


def revise_rows(stage: OutboxStage, dice: Random) -> None:
    _keep_doing(stage.table.revise_some, dice)


def make_rows_pending(stage: OutboxStage, dice: Random) -> Iterator[None]:
    _make_pending_and_follow(stage, dice, _add_drafts_and_sent(stage))
    yield


def make_rows_pending_under_old_snapshot(stage: OutboxStage, dice: Random) -> None:
    rows = _add_drafts_and_sent(stage)
    with _old_snapshot(stage):
        _make_pending_and_follow(stage, dice, rows)
        stage.catch_up()


def keep_old_snapshot(stage: OutboxStage, _dice: Random) -> Iterator[None]:
    with _old_snapshot(stage):
        yield
        stage.catch_up()


def prepare_transaction(stage: OutboxStage, dice: Random) -> None:
    """Its id is passed by the writers' both before and after it is prepared."""
    key = stage.table.new_key("prepared")
    with closing(stage.database.connect()) as writer:
        stage.table.add_with_id(writer, stage.table.draw_id(writer), key)
        time.sleep(dice.uniform(0, 0.2))
        writer.execute(f"PREPARE TRANSACTION '{stage.database.name}'")
    time.sleep(dice.uniform(0, 0.5))
    stage.database.execute(
        f"{dice.choice(['COMMIT', 'COMMIT', 'ROLLBACK'])} PREPARED '{stage.database.name}'"
    )
    stage.table.add(Row(stage.topics.main, key))


def add_row_behind_the_cursor(stage: OutboxStage, _dice: Random) -> Iterator[None]:
    """Its id is drawn in an earlier transaction, and the next row of its key must not pass it."""
    with stage.database.connect() as writer:
        row_id = stage.table.draw_id(writer)
    stage.catch_up()
    yield
    key = stage.table.new_key("behind")
    with stage.database.connect() as writer:
        stage.table.add_with_id(writer, row_id, key)
    stage.table.add(Row(stage.topics.main, key))
    stage.catch_up()


def keyless(stage: OutboxStage) -> Row:
    """Return a row that only the broker can refuse."""
    return Row(stage.topics.compacted, None, is_bad=True)


def _failing(stage: OutboxStage) -> Row:
    return Row(stage.topics.main, stage.table.new_key("failing"), divisor=0, is_bad=True)


def _oversized(stage: OutboxStage, dice: Random) -> Row:
    topic, size = dice.choice([(stage.topics.main, OVERSIZE), (stage.topics.limited, 2 * SMALL_LIMIT)])
    return Row(topic, stage.table.new_key("oversized"), size, is_bad=True)


def _add_among_good(stage: OutboxStage, dice: Random, bad: Row) -> list[int]:
    same, other = Row(bad.topic, bad.key), Row(bad.topic, stage.table.new_key("neighbour"))
    before, after = (dice.choices([same, other], k=dice.choice([0, 2, 200])) for _ in range(2))
    return stage.table.add(*before, bad, *after, same)


def _keep_doing(action: Callable[[], object], dice: Random) -> None:
    for _ in range(dice.randint(10, 30)):
        action()
        time.sleep(0.01)


def _add_drafts_and_sent(stage: OutboxStage) -> dict[int, Row]:
    """Each is the last of its key, so whatever is inserted later belongs behind it."""
    rows = [
        Row(stage.topics.main, stage.table.new_key("revived"), state=state) for state in ["draft", "new"] * 3
    ]
    ids = stage.table.add(*rows)
    stage.catch_up()
    return dict(zip(ids, rows, strict=True))


def _make_pending_and_follow(stage: OutboxStage, dice: Random, rows: dict[int, Row]) -> None:
    for row_id, row in rows.items():
        stage.table.make_pending(row_id, as_new_event=dice.random() < 0.5)
        stage.table.add(Row(row.topic, row.key))


@contextmanager
def _old_snapshot(stage: OutboxStage) -> Iterator[None]:
    with closing(stage.database.connect()) as report:
        report.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        stage.table.add(*[Row(stage.topics.main, stage.table.new_key("dead"), DEAD_ROW_SIZE)] * DEAD_ROWS)
        stage.catch_up()
        # Time for the relay to notice, and for the writers' slowest transaction to end.
        time.sleep(1)
        yield
