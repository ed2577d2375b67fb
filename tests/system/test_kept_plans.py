"""While a relay keeps up it has the server keep its statements, and nothing that it sends may show that."""

from itertools import count

import pytest

from harness import wait_until

RUNS_OF_KEPT_PLANS = "(SELECT coalesce(sum(generic_plans + custom_plans), 0) FROM pg_prepared_statements)"


def send_one(outbox, payload="x"):
    outbox.add("a", payload)
    outbox.wait_until_drained()
    return outbox.delivered()[-1]


def test_plans_are_kept_while_it_keeps_up_and_not_under_a_backlog(relays, outbox):
    relays.start(outbox.config(payload=RUNS_OF_KEPT_PLANS, batch_size=10))
    wait_until(lambda: int(send_one(outbox)) > 0, "a claim by a kept plan")

    outbox.add_series(range(100))
    outbox.wait_until_drained()
    assert len(set(outbox.delivered()[-80:])) == 1


def test_the_literal_now_is_read_at_each_claim(relays, outbox):
    relays.start(outbox.config(payload="'now'::timestamptz"))
    assert len({send_one(outbox) for _ in range(10)}) == 10


@pytest.mark.parametrize("change", ["ALTER payload TYPE varchar(9)", "ADD extra int", "ALTER id TYPE int"])
def test_a_table_can_be_altered_under_kept_plans(relays, outbox, database, change):
    numbers = count()
    relay = relays.start(outbox.config())
    for _ in range(8):
        send_one(outbox, next(numbers))
    database.execute(f"ALTER TABLE {outbox.table} {change}")
    for _ in range(3):
        send_one(outbox, next(numbers))
    outbox.assert_arrived_in_order(next(numbers))
    assert not relay.logged("warn|error")
