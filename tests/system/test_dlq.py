"""`outboxd dlq`: reading dead letters back, sending them again, and giving them up."""

import json
import os
import signal
import subprocess
from contextlib import closing
from unittest.mock import ANY

import pytest
from kafka import KafkaProducer

from harness import incompressible, unique, wait_until
from harness.relay import SANITIZER_OPTIONS
from services.proxy import Direction

ILLEGAL_TOPIC = "not a topic"


@pytest.fixture
def dlq(relays, outbox):
    def run(*arguments, config=None, status=0, env=None, **top_level):
        path = relays.write_config(config or outbox.config(), **top_level)
        command = relays.command("dlq", *arguments, "-c", path, env=env)
        assert command.wait() == status, command.log
        return command

    return run


def objects(command):
    return [json.loads(line) for line in command.output.splitlines()]


def states(dlq, *options):
    return {int(letter["id"], 16): letter["state"] for letter in objects(dlq("list", "--json", *options))}


def letter_id(number):
    return f"{number:016x}"


def made_up(outbox, number, /, value=b"body", key=b"k", partition=0, **notes):
    """Return one record of a letter, as a relay would have written it."""
    notes = {
        "letter": letter_id(number),
        "error": "refused",
        "topic": outbox.topic,
        "outbox": outbox.table,
        "attempts": "5",
        "failed_at": "2020-01-02T03:04:05.678Z",
        **notes,
    }
    headers = [(f"outboxd.{name}", text.encode()) for name, text in notes.items()]
    return {"key": key, "value": value, "headers": headers, "partition": partition}


def post(outbox, records, partitions=1):
    outbox.broker.create_topic(outbox.dead_letter_topic, partitions=partitions)
    with closing(KafkaProducer(bootstrap_servers=outbox.broker.address, linger_ms=20)) as producer:
        sent = [producer.send(outbox.dead_letter_topic, **record) for record in records]
        producer.flush()
    assert all(each.succeeded() for each in sent)


def test_letter_is_listed_shown_and_replayed_as_it_was(dlq, relays, outbox, delivery):
    own = {"trace": "t1", "none": None, "empty": "", "outboxd.letter": "its own"}
    outbox.add("a", "body", topic=ILLEGAL_TOPIC, headers=json.dumps(own))
    relays.drain(outbox.config(timestamp="id + 1600000000000", partition="1", delivery=delivery))
    outbox.broker.wait_for_transactions(outbox.dead_letter_topic)

    (listed,) = objects(dlq("list", "--json"))
    assert (listed["state"], listed["topic"], listed["key"], listed["payload_bytes"]) == (
        "open",
        ILLEGAL_TOPIC,
        "a",
        4,
    )
    (shown,) = objects(dlq("show", listed["id"], "--json"))
    assert listed.items() <= shown.items()
    headers = {each["name"]: each["value"] for each in shown["headers"]}
    assert headers == {"id": "1", "outboxd.source": ANY, **own}
    assert "payload    body\n" in dlq("show", listed["id"]).output

    assert dlq("replay", listed["id"], status=1).logged("no legal topic; --to")
    topic = outbox.broker.create_topic(partitions=3)
    dlq("replay", listed["id"], "--to", topic)
    (record,) = outbox.broker.records(topic)
    assert (record.key, record.value, record.partition, record.timestamp) == (b"a", b"body", 1, 1600000000001)
    assert record.headers == {
        "id": b"1",
        "trace": b"t1",
        "none": None,
        "empty": b"",
        "outboxd.letter": b"its own",
    }


def test_second_replay_of_all_sends_nothing_and_leaves_the_letters_alone(dlq, outbox, broker):
    post(outbox, [made_up(outbox, n, str(n).encode(), partition=n % 2) for n in range(1200)], partitions=3)
    assert dlq("discard", letter_id(0), letter_id(7)).output == "2 discarded, 0 failed\n"
    assert dlq("replay", "--all").output == "1198 replayed, 0 failed\n"
    assert dlq("replay", "--all").output == "0 replayed, 0 failed\n"
    assert outbox.delivered() == [str(n) for first in (2, 1) for n in range(first, 1200, 2) if n != 7]
    assert states(dlq) == {n: "discarded" if n in (0, 7) else "replayed" for n in range(1200)}
    assert states(dlq, "--open") == {}
    assert broker.count(outbox.dead_letter_topic) == 1200
    assert broker.topic_settings(f"outboxd.resolved.{outbox.table}")["cleanup.policy"] == "compact"

    dlq("replay", letter_id(7))
    assert outbox.delivered()[-1] == "7"
    assert states(dlq)[7] == "replayed"


def test_interrupted_replay_repeats_nothing(dlq, relays, outbox, broker, kafka_proxy):
    post(outbox, [made_up(outbox, n, str(n).encode()) for n in range(1200)])
    kafka_proxy.delay[Direction.TO_CLIENT] = 0.15
    config = relays.write_config(outbox.config(), kafka={"brokers": kafka_proxy.address})
    replay = relays.command("dlq", "replay", "--all", "-c", config)
    wait_until(lambda: broker.count(outbox.topic), "the first batch", longest_pause=0.01)
    replay.send(signal.SIGTERM)
    assert replay.wait() == -signal.SIGTERM
    assert dlq("replay", "--all").output != "0 replayed, 0 failed\n"
    assert outbox.delivered() == [str(n) for n in range(1200)]


def test_split_and_packed_letters_replay_whole(dlq, relays, outbox, broker):
    large = incompressible(1_500_000)
    outbox.add("split", large)
    outbox.add(large, None, headers=json.dumps({"large": large}))
    relays.drain(outbox.config())
    assert [letter["parts"] > 1 for letter in objects(dlq("list", "--json"))] == [True, True]
    assert dlq("replay", "--all", status=1).logged("too large")

    broker.alter_topic(outbox.topic, {"max.message.bytes": 5_000_000})
    dlq("replay", "--all")
    assert {record.key: (record.value, record.headers.get("large")) for record in outbox.records()} == {
        b"split": (large.encode(), None),
        large.encode(): (None, large.encode()),
    }


def test_whole_row_is_computed_from_todays_config(dlq, relays, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} ADD raw bytea, ADD price numeric")
    outbox.add("a", "first", raw=b"\0\xff", price="19.90")
    outbox.add("b", "second", raw=b"", price="0")
    broken = outbox.config(payload="payload::int", sent="delete", dead=None)
    relays.drain(broken)
    assert dlq("replay", "--all", config=broken, status=1).logged("computing payload")

    mended = outbox.config(payload="raw", key="upper(key)", headers={"p": "price", "q": "(1 / price)::int"})
    outcomes = objects(dlq("replay", "--all", "--json", config=mended, status=1))
    assert {each["replayed"]: each["error"] for each in outcomes} == {
        True: None,
        False: "computing header q: division by zero",
    }
    (record,) = outbox.records()
    assert (record.key, record.value) == (b"A", b"\0\xff")
    assert record.headers == {"id": b"1", "p": b"19.90", "q": b"0"}

    dlq("replay", "--all", "--to", outbox.topic, config=outbox.config(topic_from="NULL::text"))
    assert outbox.records()[-1].value == b"second"


@pytest.mark.parametrize(
    ("change", "payload"),
    [
        ("RENAME payload TO body", "body"),
        ("RENAME payload TO body", "upper(body)"),
        ("ADD body text", "body"),
    ],
)
def test_whole_row_that_lacks_a_column_does_not_replay_as_a_tombstone(dlq, relays, outbox, change, payload):
    outbox.add("a", "precious")
    relays.drain(outbox.config(payload="payload::int"))
    outbox.database.execute(f"ALTER TABLE {outbox.table} {change}")
    assert dlq("replay", "--all", config=outbox.config(payload=payload), status=1).logged('no column "body"')
    assert outbox.records() == []

    outbox.database.execute(f"ALTER TABLE {outbox.table} ADD IF NOT EXISTS payload text")
    dlq("replay", "--all")
    assert outbox.delivered() == ["precious"]


def test_whole_row_with_a_nul_escape_in_json_replays_byte_for_byte(dlq, relays, outbox, database):
    database.execute(f'ALTER TABLE {outbox.table} ADD "do""c" json, ADD other json, ADD absent json')
    document = r'{"text": "\u0000 \" ,} é\\",  "n": [1e999, {"other": 19.90}]}'
    outbox.add(r"\u0000", None, other='"string"', **{'"do""c"': document})
    relays.drain(outbox.config(payload='"do""c"::jsonb'))
    headers = {"other": "other", "absent": "absent", "whole": f"({outbox.table}).id"}
    dlq("replay", "--all", config=outbox.config(payload='do"c', headers=headers))
    (record,) = outbox.records()
    assert (record.key, record.value) == (rb"\u0000", document.encode())
    assert record.headers == {"id": b"1", "other": b'"string"', "whole": b"1"}


@pytest.mark.parametrize("kind", ["json", "jsonb"])
def test_whole_row_with_a_json_null_does_not_replay_as_a_tombstone(dlq, relays, outbox, database, kind):
    database.execute(f"""ALTER TABLE {outbox.table} ADD "it's" {kind}, ADD other json""")
    outbox.add("a", "x", **{'"it\'s"': "null"})
    outbox.add("b", "x", other=r'{"outboxd json nulls": ["it\u0027s"], "nul": "\u0000"}')
    relays.drain(outbox.config(payload="payload::int"))
    database.execute(f"ALTER TABLE {outbox.table} ADD added text")
    dlq("replay", "--all", config=outbox.config(payload="it's", headers={"added": "upper(added)"}))
    assert {record.key: record.value for record in outbox.records()} == {b"a": b"null", b"b": None}


def test_repeated_letters_count_once_and_incomplete_ones_not_at_all(dlq, outbox):
    records = [
        made_up(outbox, 1, b"once"),
        made_up(outbox, 2, b"stale", part="1/3"),
        made_up(outbox, 3, b"never", part="1/2"),
        made_up(outbox, 2, b"a", part="1/3"),
        made_up(outbox, 2, b"b", part="2/3"),
        made_up(outbox, 4, b"no start", part="2/2"),
        made_up(outbox, 2, b"c", part="3/3"),
        made_up(outbox, 1, b"once", partition=1),
        made_up(outbox, 5, outbox="another"),
        {"value": b"no letter"},
    ]
    post(outbox, records, partitions=2)
    assert states(dlq) == {1: "open", 2: "open"}
    assert dlq("replay", "--all").logged("passed over.*2 records")
    assert outbox.delivered() == ["once", "abc"]


def test_letter_that_fails_again_stays_open_and_keeps_back_no_other(dlq, outbox, broker):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 1000})
    missing = unique("missing")
    large = incompressible(5000).encode()
    post(outbox, [made_up(outbox, 1, large), made_up(outbox, 2, topic=missing), made_up(outbox, 3, b"fine")])
    command = dlq("replay", "--all", status=1)
    assert command.output == "1 replayed, 2 failed\n"
    assert command.logged(f'{letter_id(2)}: topic "{missing}" does not exist')
    assert states(dlq) == {1: "open", 2: "open", 3: "replayed"}


def test_now_replays_a_letter_whose_timestamp_kafka_refuses(dlq, outbox, broker):
    broker.alter_topic(outbox.topic, {"message.timestamp.after.max.ms": 60_000})
    post(outbox, [made_up(outbox, 1, timestamp="9000000000000")])
    assert dlq("replay", "--all", status=1).logged("Invalid timestamp")
    dlq("replay", "--all", "--now")
    assert outbox.delivered() == ["body"]


def test_replay_that_cannot_be_recorded_says_so(dlq, outbox, broker):
    post(outbox, [made_up(outbox, 1)])
    with broker.writes_denied(broker.create_topic(f"outboxd.resolved.{outbox.table}")):
        assert dlq("replay", "--all", status=1).logged("(?s)was sent, but.*authori[sz]")
    assert states(dlq) == {1: "open"}


def test_since_leaves_out_older_letters_and_no_database_is_needed(dlq, outbox, database):
    recent = database.value("""SELECT to_char(now() AT TIME ZONE 'UTC' - interval '1h',
                                              'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')""")
    post(outbox, [made_up(outbox, 1, b"old"), made_up(outbox, 2, b"new", failed_at=recent)])
    assert states(dlq, "--since", "30m") == {}
    dlq("replay", "--all", "--since", "2h", postgres=f"{database.url}_missing")
    assert outbox.delivered() == ["new"]


def test_list_is_aligned_by_display_width_and_harmless(dlq, outbox):
    keys = ["注文".encode(), "e\u0301".encode(), b"\x1b[2J\xff", None, "長".encode() * 99]
    post(outbox, [made_up(outbox, number, key=key, error="a\nb") for number, key in enumerate(keys)])
    title, *rows = dlq("list").output.splitlines()
    assert [line[title.index("KEY") :] for line in (title, *rows)] == [
        "KEY                                  SIZE  ERROR",
        "注文" + " " * 34 + r"4 B  a\x0ab",
        "e\u0301" + " " * 37 + r"4 B  a\x0ab",
        r"\x1b[2J\xff" + " " * 27 + r"4 B  a\x0ab",
        "-" + " " * 37 + r"4 B  a\x0ab",
        "長" * 17 + "…" + " " * 3 + r"4 B  a\x0ab",
    ]


def test_looking_creates_no_topic_and_an_unknown_id_fails(dlq, outbox, broker):
    assert dlq("list").logged("no dead letters")
    assert dlq("discard", letter_id(9), status=1).logged(f"there is no letter {letter_id(9)}")
    assert not broker.has_topic(outbox.dead_letter_topic)
    assert not broker.has_topic(f"outboxd.resolved.{outbox.table}")


def test_progress_is_shown_on_a_terminal_and_wiped_at_the_end(dlq, relays, outbox, pytestconfig):
    post(outbox, [made_up(outbox, 1)])
    assert dlq("list").log == ""
    command = [pytestconfig.getoption("outboxd"), "dlq", "list", "-c", relays.write_config(outbox.config())]
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb") as shown, os.fdopen(terminal, "wb", buffering=0) as stderr:
        subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=stderr, env=os.environ | SANITIZER_OPTIONS, check=True
        )
        stderr.write(b"\n")
        assert shown.readline() == b"\x1b[Kgoing through dead letters: 1 of 1\r\x1b[K\r\n"


def test_unusable_temporary_directory_is_named(dlq, outbox, tmp_path):
    post(outbox, [made_up(outbox, 1)])
    assert dlq("list", status=1, env={"TMPDIR": str(tmp_path / "missing")}).logged("set TMPDIR")


def test_misuse_is_explained(relays):
    explanations = {
        "": "one of list",
        "lst": 'did you mean "list"',
        "replay": "or --all",
        f"replay --all {letter_id(1)}": "takes no ID",
        "discard --all": "--all goes with replay",
        "show 12": "no letter's ID",
        "replay --all --to a/b": "--to takes",
        "list --since yesterday": "--since takes",
    }
    for arguments, explanation in explanations.items():
        command = relays.command("dlq", *arguments.split())
        assert (command.wait(), command.logged(explanation)) == (2, True), command.log
