"""`outboxd saga`."""

import json
import re
from collections.abc import Callable
from typing import Any

from harness import Broker, Database, Relays, unique
from harness.schema import OUTBOX, Schema

STEPS = [
    {"name": "flight", "topic": "t", "compensate": True},
    {"name": "payment", "topic": "t", "pivot": True},
]


def saga(schema: Schema, *arguments: str) -> str:
    command = schema.command("saga", *arguments)
    assert command.wait() == 0, command.log
    return command.output


def saga_json(schema: Schema, *arguments: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in saga(schema, *arguments, "--json").splitlines()]


def failure(schema: Schema, *arguments: str) -> str:
    command = schema.command("saga", *arguments)
    assert command.wait() == 1
    return command.log


def start(schema: Schema, *ids: str, name: str = "booking") -> None:
    schema.call("saga_define", name, STEPS)
    for saga_id in ids:
        schema.call("saga_start", name, saga_id)


def test_list_and_show_give_states_and_a_timeline(schema: Schema) -> None:
    assert saga(schema, "list") == ""
    start(schema, "done", "old", "it's \x1b[2J")
    schema.execute("""
        UPDATE outboxd.saga_runs SET progressed_at = now() - interval '301 s' WHERE saga_id = 'old';
        SELECT outboxd.saga_reply(command_id, false, '{"error": "full"}')
        FROM outboxd.sagas WHERE saga_id = 'done'""")

    table = saga(schema, "list")
    assert re.search(
        r"booking +done +compensated .* flight was refused: full\n.* old +running, stuck +flight", table
    )
    assert "\x1b" not in table + saga(schema, "show", "it's \x1b[2J")
    assert [s["saga_id"] for s in saga_json(schema, "list", "--stuck")] == ["old"]
    assert [s["stuck"] for s in saga_json(schema, "list", "--unfinished")] == [True, False]

    (shown,) = saga_json(schema, "show", "done")
    assert [(entry["event"], entry["step"], entry["detail"]) for entry in shown["timeline"]] == [
        ("started", None, None),
        ("sent", "flight", None),
        ("refused", "flight", "full"),
        ("compensated", None, None),
    ]
    assert shown["started_at"] <= shown["finished_at"]
    assert re.search(
        r"waiting +for its command to reach Kafka(?s:.*)flight +do +sent", saga(schema, "show", "old")
    )
    assert 'no saga has the id "nobody"' in failure(schema, "show", "nobody")


def test_list_pages_through_a_long_history(schema: Schema) -> None:
    start(schema)
    schema.execute("""
        INSERT INTO outboxd.saga_runs (saga, saga_id, definition, state, finished_at)
        SELECT 'booking', n, 1, 'completed', now() FROM generate_series(1, 5001) n""")
    assert [s["saga_id"] for s in saga_json(schema, "list")] == [str(n) for n in range(1, 5002)]


def test_retry_sends_the_same_command_and_resolve_answers_it(schema: Schema) -> None:
    start(schema, "trip")
    (first,) = schema.take()
    saga(schema, "retry", "trip")
    assert [event.payload for event in schema.take()] == [first.payload]

    assert "is at step 'flight', not 'payment'" in failure(
        schema, "resolve", "trip", "--ok", "--step", "payment"
    )
    for answer, state, step in [
        ("--ok", "running", "payment"),
        ("--refused", "compensating", "flight"),
        ("--ok", "compensated", None),
    ]:
        (after,) = saga_json(schema, "resolve", "trip", answer)
        assert (after["state"], after["step"]) == (state, step)
    assert "is already compensated" in failure(schema, "retry", "trip")


def test_a_step_that_an_operator_refuses_is_undone_in_case_it_happens(schema: Schema) -> None:
    start(schema, "trip")
    saga(schema, "resolve", "trip", "--refused")
    do, undo = (event.payload for event in schema.take())
    assert undo["undoes"] == do["command_id"]


def test_check_and_list_name_a_topic_that_does_not_exist(schema: Schema, broker: Broker) -> None:
    typo, replies = unique("hotle"), unique("replies")
    steps = [{"name": "flight", "topic": broker.create_topic()}, {"name": "hotel", "topic": typo}]
    schema.call("saga_define", "booking", steps, replies)
    check = schema.command("check")
    assert check.wait() == 1
    assert f'topic "{typo}", for step "hotel" of saga "booking", does not exist' in check.output
    assert f'topic "{replies}", for the replies of saga "booking"' in check.output

    schema.call("saga_start", "booking", "trip")
    assert saga_json(schema, "list")[0]["last_error"] is None
    schema.take()
    schema.run_timers()
    assert f'"{replies}", for the replies, does not exist' in saga(schema, "list")
    broker.create_topic(replies)
    saga(schema, "resolve", "trip", "--ok")
    assert f'topic "{typo}" does not exist' in saga(schema, "list")

    # As a broker does that creates topics on use.
    broker.create_topic(typo)
    assert schema.command("check").wait() == 0
    schema.take()
    schema.skip_to_deadlines()
    assert f'hotel did not answer on topic "{typo}"' in saga(schema, "list")


def test_check_refuses_an_outbox_that_starts_no_clock(schema: Schema, broker: Broker, relays: Relays) -> None:
    topic = broker.create_topic()
    schema.call("saga_define", "booking", [{"name": "flight", "topic": topic}], topic)
    for keys in [{"source": "wal", "topic_from": "topic"}, {"sent": "dead_reason = ''"}, {"dead": "delete"}]:
        check = relays.command("check", "-c", relays.write_config({"table": "outboxd.outbox", **keys}))
        assert check.wait() == 1
        assert "a saga cannot learn whether its command has reached Kafka" in check.output


def test_an_id_that_several_sagas_have_needs_a_name(schema: Schema) -> None:
    start(schema, "42")
    start(schema, "42", name="refund")
    assert len(saga_json(schema, "show", "42")) == 2
    assert "several sagas have the id" in failure(schema, "resolve", "42", "--ok")
    saga(schema, "resolve", "42", "--ok", "--saga", "refund")
    assert [s["step"] for s in saga_json(schema, "list")] == ["flight", "payment"]


def test_it_passes_over_databases_without_the_schema_unless_all_are(
    schema: Schema, new_database: Callable[..., Database], relays: Relays
) -> None:
    start(schema, "trip")
    config = relays.write_config({**OUTBOX, "name": "bare", "postgres": new_database().url}, OUTBOX)
    assert relays.command("saga", "retry", "trip", "-c", config).wait() == 0
    command = relays.command("saga", "list", "--outbox", "bare", "-c", config)
    assert command.wait() == 1
    assert command.logged("not installed\n  hint: run: outboxd migrate")


def test_a_database_with_two_connection_strings_counts_once(schema: Schema, relays: Relays) -> None:
    start(schema, "trip")
    again = {**OUTBOX, "name": "again", "postgres": f"{schema.database.url}?connect_timeout=9"}
    command = relays.command("saga", "retry", "trip", "--json", "-c", relays.write_config(OUTBOX, again))
    assert command.wait() == 0, command.log
    assert len(command.output.splitlines()) == 1


def test_misuse_is_explained(relays: Relays) -> None:
    for arguments, message in {
        "": "needs one of list",
        "lsit": 'did you mean "list"',
        "list 7": "list takes no ID",
        "show": "show takes one ID",
        "resolve 7": "either --ok or --refused",
        "resolve 7 --ok --refused": "either --ok or --refused",
        "resolve 7 --ok --force": "--force goes with resolve --refused",
        "retry 7 --stuck": "--stuck goes with list",
    }.items():
        command = relays.command("saga", *arguments.split())
        assert command.wait() == 2
        assert message in command.log
