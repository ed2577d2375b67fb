"""`run_timers`, `figures` and `forget`."""

import pytest

from harness.schema import Schema


def add_work(schema: Schema, first: int, last: int) -> None:
    """Add claims, holds, scheduled events and sagas whose clocks run. None is due."""
    schema.call("saga_define", "s", [{"name": "a", "topic": "t", "timeout": "1h"}])
    schema.execute(
        """
        SELECT outboxd.inbox_claim('c', n::text), outboxd.escrow_stock(n::text, 1),
               outboxd.escrow_reserve(n::text, n::text, 1), outboxd.saga_start('s', n::text),
               outboxd.emit('later', NULL, '1', NULL, now() + interval '1 hour')
        FROM generate_series(%s::int, %s) n""",
        first,
        last,
    )
    schema.take()
    schema.run_timers()


def make_due(schema: Schema) -> None:
    schema.execute("""
        UPDATE outboxd.inbox SET expires_at = now(); UPDATE outboxd.escrow_ledger SET expires_at = now();
        UPDATE outboxd.scheduled SET deliver_at = now(); UPDATE outboxd.saga_runs SET due_at = now()""")


def figures(schema: Schema) -> dict[str, float]:
    rows = (
        "SELECT concat_ws(' ', substr(family, 9) || suffix, saga, outcome, le), value FROM outboxd.figures()"
    )
    return dict(schema.execute(rows))


def rows_read(schema: Schema, sql: str) -> int:
    read = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = 'outboxd'::regnamespace"""
    schema.execute(sql)  # The first scan after a change marks the dead entries.
    schema.execute("BEGIN")
    before = schema.value(read)
    schema.execute(sql)
    after = schema.value(read)
    assert schema.value("SELECT pg_current_xact_id_if_assigned()") is None
    schema.execute("COMMIT")
    return after - before


def test_timers_share_the_work_in_batches_and_never_wait(schema: Schema) -> None:
    add_work(schema, 1, 5)
    make_due(schema)
    other = schema.begin("SELECT outboxd.run_timers(2)")
    # The scheduled events are the other's alone until it commits.
    assert schema.call("run_timers", 2) == 2 + 2 + 2
    schema.run_timers()
    other.commit()
    schema.run_timers()
    assert sorted(event.topic for event in schema.take()) == ["later"] * 5 + ["t"] * 5
    assert schema.column("SELECT available FROM outboxd.escrow_resources") == [1] * 5
    assert schema.value("SELECT count(*) FROM outboxd.inbox") == 0
    assert figures(schema)["saga_step_retries_total s"] == 5


@pytest.mark.usefixtures("own_postgres")
def test_idle_timers_and_figures_write_nothing_and_read_no_history(schema: Schema) -> None:
    # On a server of its own, where no other test's snapshot keeps dead rows alive. The plans are made while
    # the tables are known to be empty.
    schema.execute("VACUUM ANALYZE")
    schema.execute("SET synchronous_commit = on")  # A row counts as dead only once its deletion is flushed.
    for _ in range(7):
        schema.execute("SELECT outboxd.run_timers(), outboxd.figures()")
    add_work(schema, 1, 1000)
    assert rows_read(schema, "SELECT outboxd.run_timers()") < 10

    schema.execute(
        "SELECT outboxd.saga_reply(command_id, true), outboxd.escrow_commit(saga_id) FROM outboxd.sagas"
    )
    schema.run_timers()
    assert rows_read(schema, "SELECT outboxd.run_timers()") < 10
    assert rows_read(schema, "SELECT outboxd.figures()") < 50
    plan = schema.value("EXPLAIN (ANALYZE, WAL, FORMAT JSON) SELECT outboxd.run_timers()")
    assert plan[0]["Plan"]["WAL Records"] == 0


def test_sagas_finish_side_by_side_and_are_counted_before_and_after_folding(schema: Schema) -> None:
    schema.call(
        "saga_define", "s", [{"name": "a", "topic": "t", "compensate": True}, {"name": "b", "topic": "t"}]
    )
    schema.execute("""
        SELECT outboxd.saga_start('s', id) FROM unnest('{quick,slow,refused,undoing,stuck}'::text[]) id;
        UPDATE outboxd.saga_runs
        SET started_at = now() - interval '10 min', progressed_at = now() - interval '6 min'
        WHERE saga_id IN ('slow', 'stuck');
        SELECT outboxd.escrow_stock('r', 9), outboxd.escrow_reserve(n::text, 'r', 1)
        FROM generate_series(1, 4) n;
        SELECT outboxd.escrow_commit('1')""")
    answer = "SELECT outboxd.saga_reply(command_id, %s) FROM outboxd.sagas WHERE saga_id = %s"
    for saga_id, answers in {"quick": [True], "slow": [True], "undoing": [True, False, False]}.items():
        for ok in answers:
            schema.execute(answer, ok, saga_id)
    # A shared counter would have the second wait for the first.
    for session in [
        schema.begin(answer, *end) for end in [(True, "quick"), (True, "slow"), (False, "refused")]
    ]:
        session.commit()
    schema.execute("UPDATE outboxd.saga_runs SET due_at = 'infinity' WHERE due_at IS NOT NULL")

    expected = {
        "sagas_finished_total s completed": 2,
        "sagas_finished_total s compensated": 1,
        "saga_completion_seconds_bucket s 300": 1,
        "saga_completion_seconds_bucket s 900": 2,
        "saga_completion_seconds_bucket s +Inf": 2,
        "saga_completion_seconds_count s": 2,
        "saga_completion_seconds_sum s": pytest.approx(630, abs=30),
        "saga_running_age_seconds_bucket s 300": 1,
        "saga_running_age_seconds_count s": 2,
        "saga_step_retries_total s": 0,
        "saga_failing_undos s": 1,
        "sagas_stuck s": 1,
    }
    schema.execute("UPDATE outboxd.escrow_ledger SET expires_at = now() WHERE hold_id = '2'")
    for outstanding, overdue in [(3, 1), (2, 0)]:
        found = figures(schema)
        assert {name: found[name] for name in expected} == expected
        assert (found["escrow_holds_outstanding"], found["escrow_holds_overdue"]) == (outstanding, overdue)
        schema.run_timers()
    assert schema.value("SELECT count(*) FROM outboxd.tallies") == 0


def test_only_what_is_finished_and_old_is_forgotten(schema: Schema) -> None:
    add_work(schema, 1, 3)
    schema.execute("""
        SELECT outboxd.saga_reply(command_id, true), outboxd.escrow_commit(saga_id),
               outboxd.saga_answer(
                   jsonb_build_object('command_id', command_id, 'action', 'do', 'reply_to', 't'), true)
        FROM outboxd.sagas WHERE saga_id <> '3'""")
    forget = "SELECT * FROM outboxd.forget(%s)"
    assert schema.execute(forget, "1 hour").fetchall() == [(0, 0, 0)]
    assert schema.execute(forget, "1 microsecond").fetchall() == [(2, 2, 2)]
    assert schema.value("SELECT count(DISTINCT run) FROM outboxd.saga_log") == 1
    assert figures(schema)["sagas_finished_total s completed"] == 2
