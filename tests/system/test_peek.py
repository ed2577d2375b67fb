"""`outboxd peek` shows what would go out, and changes nothing."""

import json
import subprocess

import pytest

from harness import wait_until


@pytest.fixture
def peek(relays):
    def run(config, *options):
        command = relays.command("peek", "-c", relays.write_config(config), *options)
        assert command.wait() == 0, command.log
        return command

    return run


def objects(command):
    return [json.loads(line) for line in command.output.splitlines()]


def test_peek_shows_exactly_what_is_then_sent(peek, relays, outbox):
    outbox.add("sent", "before", state="sent")
    outbox.add("clé", '{"price": 19.90}', headers='{"trace": "t1", "none": null}')
    outbox.add(None, None)
    config = outbox.config(timestamp="id + 1000000000000", partition="0")
    shown = objects(peek(config, "--json"))
    relays.drain(config)

    def text(value):
        return None if value is None else value.decode()

    assert shown == [
        {
            "outbox": outbox.table,
            "tenant": None,
            "row": text(record.headers["id"]),
            "topic": outbox.topic,
            "key": text(record.key),
            "partition": record.partition,
            "timestamp": record.timestamp,
            "headers": [{"name": name, "value": text(value)} for name, value in record.header_list],
            "payload": text(record.value),
            "error": None,
        }
        for record in outbox.records()
    ]
    assert len(shown) == 2


def test_peek_pages_through_a_backlog_in_order(peek, outbox):
    outbox.add_series(range(400))
    assert len(objects(peek(outbox.config(), "--json"))) == 10
    for wanted, found in (333, 333), (999, 400):
        shown = objects(peek(outbox.config(batch_size=50, lanes=3), "--json", "-n", str(wanted)))
        assert [each["payload"] for each in shown] == [str(number) for number in range(found)]


def test_peek_outlasts_a_pager(relays, outbox, database, pytestconfig):
    database.copy(f"{outbox.table} (payload)", [["x" * 10_000]] * 40)
    config = relays.write_config(outbox.config(claim_timeout="1s"))
    command = [pytestconfig.getoption("outboxd"), "peek", "-n", "40", "--json", "-c", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as peek:
        peek.stdout.readline()
        sessions = "SELECT pid FROM pg_stat_activity WHERE usename = %s"
        wait_until(lambda: not database.column(sessions, database.role), "the server to drop the session")
        assert len(peek.stdout.readlines()) == 39
    assert peek.returncode == 0


def test_peek_neither_locks_rows_nor_waits_for_their_locks(peek, outbox, database):
    outbox.add_series(range(3))
    with database.connect() as other:
        other.execute(f"SELECT FROM {outbox.table} WHERE id = 1 FOR UPDATE")
        assert len(objects(peek(outbox.config(), "--json"))) == 3
    assert database.column(f"SELECT xmax::text FROM {outbox.table} WHERE id > 1") == ["0", "0"]
    assert outbox.count("new") == 3
    assert outbox.records() == []


def test_peek_says_why_a_row_would_not_go(peek, outbox):
    outbox.add("a", "one")
    outbox.add("b", "2")
    bad, good = objects(peek(outbox.config(payload="payload::int"), "--json"))
    assert (bad["row"], bad["key"]) == ("1", "a")
    assert "computing payload" in bad["error"]
    assert (good["payload"], good["error"]) == ("2", None)


def test_peek_is_harmless_on_a_terminal_and_exact_in_json(peek, outbox):
    hostile = "\x1b[2J\r\x9b\u202eé"
    outbox.add(hostile, None, headers=json.dumps({hostile: hostile}))
    config = outbox.config(payload=r"'\x00ff'::bytea", event_id="id::text")
    harmless = r"\x1b[2J\x0d\xc2\x9b\xe2\x80\xaeé"
    assert peek(config).output.splitlines()[3:] == [
        f"key        {harmless}",
        "header     id: 1",
        f"header     {harmless}: {harmless}",
        r"payload    \x00\xff",
    ]
    command = peek(config, "--json")
    assert command.output.isascii()
    assert [(each["key"], each["payload"]) for each in objects(command)] == [(hostile, {"hex": "00ff"})]


def test_peek_says_when_nothing_is_pending(peek, outbox):
    command = peek(outbox.config())
    assert command.output == ""
    assert command.logged("nothing is pending")


@pytest.mark.parametrize("row_id", [None, "key"])
def test_peek_at_the_log_shows_the_newest_rows_and_makes_no_slot(peek, outbox, database, row_id):
    for number in range(5):
        outbox.add(f"k{9 - number}", str(number))
    config = outbox.config(source="wal", pending=None, sent=None, dead=None, id=row_id, batch_size=2)
    command = peek(config, "--json", "-n", "3")
    assert [each["payload"] for each in objects(command)] == ["2", "3", "4"]
    assert command.logged("newest rows")
    assert database.column("SELECT 1 FROM pg_replication_slots WHERE database = current_database()") == []


@pytest.mark.parametrize("count", ["0", "-1", "ten", "", "99999999999999999999"])
def test_peek_refuses_a_count_that_is_none(relays, count):
    command = relays.command("peek", "-n", count)
    assert command.wait() == 2
    assert command.logged("--count takes a number")
