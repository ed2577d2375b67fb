"""`ordering: none` gives up the order of a key, so that relays can share the rows."""

from concurrent.futures import ThreadPoolExecutor

from harness import Gate, tally
from services import wait_until


def test_second_relay_works_while_the_first_holds_a_batch(relays, outbox):
    outbox.add_series(range(500), keys=1)
    gate = Gate(outbox, at_commit=True, when="OLD.payload = '0'")
    config = outbox.config(ordering="none", batch_size=10, claim_timeout="60s")
    relays.start(config)
    gate.wait_for_arrival()
    relays.start(config)
    outbox.wait_for("sent", 490)
    assert outbox.payloads("new") == [str(number) for number in range(10)]
    gate.open()
    outbox.wait_until_drained()
    assert sorted(map(int, outbox.delivered())) == list(range(500))


def test_relays_that_share_a_backlog_repeat_nothing(relays, outbox, database):
    for name in "abc":
        relays.start(outbox.config(ordering="none", batch_size=10, headers={"relay": {"text": name}}))
    database.wait_for_sessions(3)
    outbox.add_series(range(6000))
    outbox.wait_until_drained()
    records = outbox.records()
    outcome = tally(records, 6000)
    assert (outcome.lost, outcome.phantom, outcome.repeated) == (0, 0, 0)
    assert len({record.headers["relay"] for record in records}) > 1


def test_locked_row_holds_back_no_other(relays, outbox, database):
    outbox.add_series(range(3), keys=1)
    with database.connect() as someone:
        someone.execute(f"SELECT FROM {outbox.table} WHERE payload = '0' FOR UPDATE")
        relays.start(outbox.config(ordering="none"))
        outbox.wait_for("sent", 2)
    outbox.wait_until_drained()
    assert outbox.delivered() == ["1", "2", "0"]


def test_refused_row_does_not_free_its_delivered_neighbours_for_another_relay(
    relays, outbox, database, broker
):
    broker.alter_topic(outbox.topic, {"cleanup.policy": "compact"})
    outbox.add_series(range(100))
    outbox.add(None, "refused")
    gate = Gate(outbox, at_commit=False, when="OLD.payload = '99'")
    relays.start(outbox.config(ordering="none", claim_timeout="60s"))
    relay_pid = gate.wait_for_arrival()

    with database.connect() as rival, ThreadPoolExecutor() as pool:
        claim = pool.submit(
            rival.execute, f"SELECT state FROM {outbox.table} WHERE payload = '99' FOR UPDATE"
        )
        blocked = "SELECT %s = ANY(pg_blocking_pids(%s))"
        wait_until(lambda: database.value(blocked, relay_pid, rival.info.backend_pid), "the rival to queue")
        gate.open()
        assert claim.result().fetchone() == ("sent",)
