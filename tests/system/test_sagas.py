"""Sagas, with the test as the relay, the clock and the network."""

from typing import Any

import pytest
from psycopg.types.json import Jsonb

from harness.schema import Event, Schema, rejected

STEPS = [
    {"name": "flight", "topic": "t", "compensate": True, "attempts": 2},
    {"name": "check", "topic": "t"},
    {"name": "hotel", "topic": "t", "compensate": True, "timeout": "2m"},
    {"name": "payment", "topic": "t", "pivot": True},
    {"name": "email", "topic": "t", "backoff": "1h", "max_backoff": "4h"},
]
Command = dict[str, Any]


def sent(schema: Schema) -> Command:
    (event,) = schema.take()
    return event.payload


def reply(schema: Schema, command: Command, ok: bool = True, result: object = None) -> bool:
    return schema.call("saga_reply", command["command_id"], ok, result)


def start_at(schema: Schema, step: str, saga_id: str = "trip") -> Command:
    """Start a saga, answer the earlier steps, and give this step's command."""
    schema.call("saga_define", "booking", STEPS)
    schema.call("saga_start", "booking", saga_id, {"guest": 7})
    while (command := sent(schema))["step"] != step:
        reply(schema, command, result={"of": command["step"]})
    return command


def finish(schema: Schema) -> list[str]:
    """Answer all that is still to come, and say what that was."""
    commands = []
    while events := schema.take():
        (command,) = (event.payload for event in events)
        commands.append(f"{command['action']} {command['step']}")
        reply(schema, command)
    return commands


def field(schema: Schema, column: str, saga_id: str = "trip") -> Any:
    return schema.value(f"SELECT {column} FROM outboxd.sagas WHERE saga_id = %s", saga_id)


def test_a_command_carries_the_input_the_results_and_the_starters_trace(schema: Schema) -> None:
    schema.call("saga_define", "booking", STEPS, "answers")
    schema.execute("BEGIN; SET LOCAL outboxd.traceparent = 'starter'")
    assert schema.call("saga_start", "booking", "trip", {"guest": 7})
    schema.execute("COMMIT")
    assert not schema.call("saga_start", "booking", "trip", {"guest": 8})
    answer = {"command_id": sent(schema)["command_id"], "ok": True, "result": {"seat": "3A"}}
    schema.handle("outboxd.saga_on_reply", Event("r", "answers", None, answer, {"traceparent": "replier"}))

    (event,) = schema.take()
    assert (event.topic, event.key, event.headers) == ("t", "trip", {"traceparent": "starter"})
    assert event.payload == {
        "command_id": str(field(schema, "command_id")),
        "saga": "booking",
        "saga_id": "trip",
        "step": "check",
        "action": "do",
        "undoes": None,
        "reply_to": "answers",
        "input": {"guest": 7},
        "results": {"flight": {"seat": "3A"}},
    }


def test_a_refusal_up_to_the_pivot_undoes_the_earlier_steps_last_first(schema: Schema) -> None:
    for step, undos in {
        "flight": [],
        "hotel": ["undo flight"],
        "payment": ["undo hotel", "undo flight"],
    }.items():
        reply(schema, start_at(schema, step, step), False, {"error": "no"})
        assert finish(schema) == undos
        assert field(schema, "state || ': ' || last_error", step) == f"compensated: {step} was refused: no"


def test_a_silent_step_is_asked_again_and_then_undone_too(schema: Schema) -> None:
    command = start_at(schema, "hotel")
    event_ids = set()
    for _ in range(2):
        schema.skip_to_deadlines()
        (event,) = schema.take()
        assert event.payload == command
        event_ids.add(event.id)
    assert len(event_ids) == 2

    schema.skip_to_deadlines()
    undo = sent(schema)
    assert (undo["action"], undo["step"], undo["undoes"]) == ("undo", "hotel", command["command_id"])
    assert not reply(schema, command)
    assert reply(schema, undo)
    assert not reply(schema, undo)
    assert finish(schema) == ["undo flight"]
    assert field(schema, "last_error") == "hotel did not answer"


def test_a_silent_pivot_is_never_given_up_and_its_late_answer_counts(schema: Schema) -> None:
    command = start_at(schema, "payment")
    for _ in range(6):
        schema.skip_to_deadlines()
        schema.skip_to_deadlines()
        assert sent(schema) == command
    schema.skip_to_deadlines()
    assert field(schema, "waiting_for") == "retry"
    assert reply(schema, command)
    assert finish(schema) == ["do email"]
    assert (field(schema, "state"), field(schema, "last_error")) == ("completed", None)


def test_after_the_pivot_a_refused_step_goes_again_under_a_new_id_with_backoff(schema: Schema) -> None:
    command = start_at(schema, "email")
    for hours in [1, 2, 4, 4, 4]:
        assert reply(schema, command, False)
        assert not reply(schema, command, True)
        schema.run_timers()
        assert schema.take() == []
        assert 0.49 * hours < field(schema, "date_part('epoch', due_at - now())") / 3600 <= hours
        schema.skip_to_deadlines()
        refused, command = command, sent(schema)
        assert command["command_id"] != refused["command_id"]
    schema.execute("UPDATE outboxd.saga_runs SET failures = 100000")
    assert reply(schema, command, False)


def test_the_clock_starts_when_the_relay_commits_and_not_for_a_dead_letter(schema: Schema) -> None:
    reply(schema, start_at(schema, "check"))
    relay = schema.begin("DELETE FROM outboxd.outbox")
    schema.run_timers()
    assert field(schema, "due_at") is None
    before = schema.value("SELECT now()")
    relay.commit()
    schema.run_timers()
    assert 120 < (field(schema, "due_at") - before).total_seconds() < 180

    schema.skip_to_deadlines()
    schema.execute("UPDATE outboxd.outbox SET dead_reason = 'too large'")
    schema.skip_to_deadlines()
    assert schema.take() == []
    assert (field(schema, "due_at"), field(schema, "last_error")) == (
        None,
        "hotel was dead-lettered: too large",
    )
    assert schema.call("saga_reply", field(schema, "command_id"), True)


def test_an_earlier_copy_reaching_kafka_does_not_start_the_next_commands_clock(schema: Schema) -> None:
    command = start_at(schema, "flight")
    schema.skip_to_deadlines()
    relay = schema.begin("DELETE FROM outboxd.outbox")
    assert reply(schema, command)
    relay.commit()
    schema.run_timers()
    assert (field(schema, "step"), field(schema, "due_at")) == ("check", None)


def test_of_two_replies_at_once_one_counts_and_the_timers_keep_out(schema: Schema) -> None:
    command = start_at(schema, "flight")
    schema.run_timers()
    schema.execute("UPDATE outboxd.saga_runs SET due_at = now()")
    first = schema.begin("SELECT outboxd.saga_reply(%s, true)", command["command_id"])
    assert schema.call("run_timers") == 0
    second = schema.blocked("SELECT outboxd.saga_reply(%s, false)", command["command_id"])
    first.commit()
    assert second.result() is False
    assert sent(schema)["step"] == "check"


def test_a_saga_keeps_the_definition_that_it_began_with(schema: Schema) -> None:
    command = start_at(schema, "payment")
    schema.call("saga_define", "booking", STEPS)
    assert schema.value("SELECT count(*) FROM outboxd.saga_definitions") == 1
    schema.call("saga_define", "booking", [{"name": "new", "topic": "t"}])
    reply(schema, command)
    assert finish(schema) == ["do email"]
    schema.call("saga_start", "booking", "later")
    assert finish(schema) == ["do new"]


def command_of(number: int, undoes: int | None = None) -> Command:
    def uuid(n: int) -> str:
        return f"00000000-0000-0000-0000-{n:012}"

    action = {"action": "undo", "undoes": uuid(undoes)} if undoes else {"action": "do"}
    return {"command_id": uuid(number), "saga_id": "trip", "reply_to": "answers", **action}


def test_a_participant_works_once_and_undoes_only_what_happened(schema: Schema) -> None:
    def accept(command: Command) -> str | bool:
        """Give "work", or else the answer that it sent by itself."""
        if schema.call("saga_accept", command):
            assert schema.take() == []
            return "work"
        answer = sent(schema)
        assert answer["command_id"] == command["command_id"]
        return answer["ok"]

    def work(command: Command, ok: bool) -> None:
        assert accept(command) == "work"
        schema.call("saga_answer", command, ok, {"n": 1})
        first = sent(schema)
        assert not schema.call("saga_accept", command)
        assert sent(schema) == first == {"command_id": command["command_id"], "ok": ok, "result": {"n": 1}}

    work(command_of(1), ok=True)
    work(command_of(2, undoes=1), ok=False)
    work(command_of(3, undoes=1), ok=True)
    assert accept(command_of(4, undoes=1)) is True

    work(command_of(5), ok=False)
    assert accept(command_of(6, undoes=5)) is True
    with rejected("has already been answered with ok = false"):
        schema.call("saga_answer", command_of(5), True)

    assert accept(command_of(8, undoes=7)) is True
    assert accept(command_of(7)) is False


def test_an_undo_waits_for_a_do_that_is_at_work(schema: Schema) -> None:
    accept = "SELECT outboxd.saga_accept(%s)"
    for number, end, has_work in [(1, "COMMIT", True), (3, "ROLLBACK", False)]:
        doing = schema.begin(accept, Jsonb(command_of(number)))
        undoing = schema.blocked(accept, Jsonb(command_of(number + 1, undoes=number)))
        doing.execute("SELECT outboxd.saga_answer(%s, true)", [Jsonb(command_of(number))])
        doing.execute(end)
        assert undoing.result() is has_work


@pytest.mark.parametrize("ok", [True, False])
def test_an_undo_waits_for_an_answer_that_comes_in_a_later_transaction(schema: Schema, ok: bool) -> None:
    do = start_at(schema, "flight")
    assert schema.call("saga_accept", do)
    for _ in range(2):
        schema.skip_to_deadlines()
        undo = sent(schema)
    assert not schema.call("saga_accept", undo)
    assert schema.take() == []

    schema.call("saga_answer", do, ok)
    assert not reply(schema, sent(schema), ok)
    for _ in range(2):
        schema.skip_to_deadlines()
    assert sent(schema) == undo
    assert schema.call("saga_accept", undo) is ok


def test_an_operators_refusal_after_the_pivot_keeps_the_commands_id(schema: Schema) -> None:
    command = start_at(schema, "email")
    schema.call("saga_resolve", "trip", False)
    schema.skip_to_deadlines()
    assert sent(schema) == command


def test_a_pivot_that_this_database_has_carried_out_cannot_be_refused(schema: Schema) -> None:
    schema.call("saga_answer", start_at(schema, "payment"), True)
    with rejected("has been carried out"):
        schema.call("saga_resolve", "trip", False)


def test_attempts_at_the_pivot_bring_a_warning_and_end_nothing(schema: Schema) -> None:
    warnings = []
    steps = [{"name": "a", "topic": "t", "pivot": True, "attempts": 1}]
    with schema.database.connect() as session:
        session.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        session.execute("SELECT outboxd.saga_define('s', %s)", [Jsonb(steps)])
    assert warnings == [
        'saga "s", step 1 ("a"): "attempts" has no effect: from the pivot on, a step is tried for ever'
    ]
    schema.call("saga_start", "s", "id")
    for _ in range(3):
        schema.take()
        schema.skip_to_deadlines()
    assert schema.execute("SELECT state, failures FROM outboxd.sagas").fetchall() == [("running", 2)]


def test_a_bad_definition_or_argument_is_named(schema: Schema) -> None:
    a, b = {"name": "a", "topic": "t"}, {"name": "b", "topic": "t"}
    pivot = {**a, "pivot": True}
    for steps, message in [
        ([], "steps must be a JSON array"),
        (a, "steps must be a JSON array"),
        ([a, 3], "step 2 must be a JSON object"),
        ([pivot, {**b, "pivot": True}], 'saga "s", step 2 ("b") is a second pivot, after "a"'),
        ([pivot, {**b, "compensate": True}], '("b") cannot have "compensate"'),
        ([{**pivot, "compensate": True}], '("a") cannot have "compensate"'),
        ([a, a], 'step 2 ("a") has the name of an earlier step'),
        ([{"topic": "t"}], 'step 1: "name" must be'),
        ([{"name": "a"}], '("a"): "topic" must be'),
        ([{**a, "timout": "1s"}], 'unknown key "timout"'),
        ([{**a, "pivot": "yes"}], '"pivot" must be a JSON boolean'),
        ([{**a, "attempts": 0}], '"attempts" must be a whole number'),
        ([{**a, "attempts": 1.5}], '"attempts" must be a whole number'),
        *(
            ([{**a, "timeout": bad}], '"timeout" must be a')
            for bad in [30, "30", "0s", "-1s", "soon", "999999999d"]
        ),
    ]:
        with rejected(message):
            schema.call("saga_define", "s", steps)

    schema.call("saga_define", "s", [{**a, "timeout": "1.5 seconds", "backoff": "20ms"}])
    for call, message in [
        (("saga_define", "s", [a], "no good"), "reply_to must be"),
        (("saga_start", "z", "id"), "there is no saga 'z'"),
        (("saga_start", "s", ""), "saga_id must be"),
        (("saga_reply", "17", True), "command_id must be a UUID"),
        (("saga_reply", command_of(1)["command_id"], None), "ok must be"),
        (("saga_accept", {}), '"command_id" must be a UUID'),
        (("saga_accept", {**command_of(1), "action": "redo"}), '"action" must be'),
        (("saga_accept", {**command_of(1), "action": "undo"}), '"undoes" must be'),
        (("saga_accept", {**command_of(1), "reply_to": None}), '"reply_to" must be'),
    ]:
        with rejected(message):
            schema.call(*call)
    for body, message in [({"ok": "true"}, '"ok" is true or false'), ({"ok": True}, '"command_id" must be')]:
        with rejected(message):
            schema.handle("outboxd.saga_on_reply", Event("r", "t", None, body, None))
