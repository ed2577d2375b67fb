"""A row that someone changes between two statements of a claim, which has not locked it, keeps its turn."""

import json
import random
import time

import pytest

from harness.gate import ValueGate

FAULTS = {
    "oversized": {"payload": "x" * 2000},
    "uncomputable": {"payload": "broken", "headers": "[1]"},
}


@pytest.mark.parametrize("computation", range(1, 5))
@pytest.mark.parametrize("fault", FAULTS)
def test_row_mended_during_a_claim_is_not_overtaken(relays, outbox, database, fault, computation):
    outbox.add("locked", "elsewhere")
    outbox.add("a", **FAULTS[fault])
    outbox.add("a", "behind")
    gate = ValueGate(outbox, row=2, computation=computation)
    config = outbox.config(topic_from=gate.around("topic"), max_event_bytes="1KiB", retry={"attempts": 1000})

    with database.connect() as application:
        # Having met a lock, the relay looks at rows before it locks them.
        application.execute(f"SELECT FROM {outbox.table} WHERE id = 1 FOR UPDATE")
        relays.start(config)
        gate.wait_for_arrival()
        database.execute(f"UPDATE {outbox.table} SET payload = 'mended', headers = NULL WHERE id = 2")
        gate.open()
        outbox.wait_for("sent", 2)
        assert outbox.delivered() == ["mended", "behind"]


@pytest.mark.parametrize("seed", range(2))
def test_order_holds_while_rows_are_locked_rewritten_and_mended(relays, outbox, database, seed):
    rows, keys = 1500, 10
    dice = random.Random(seed)
    faults = [json.dumps({"padding": "x" * 2000}), "[1]"]
    broken = {n: dice.choice(faults) for n in dice.sample(range(rows), 150)}
    database.copy(
        f"{outbox.table} (id, key, payload, headers)",
        ((n, f"k{n % keys}", n, broken.get(n)) for n in range(rows)),
    )
    retry = {"attempts": 1000, "initial": "1ms", "max": "2ms"}
    relays.start(outbox.config(max_event_bytes="1KiB", batch_size=20, poll_interval="1ms", retry=retry))
    outbox.wait_for("sent", 1)

    with database.connect() as person:
        while broken:
            row = dice.choice(sorted(broken)[:keys])
            headers = broken[row] if dice.random() < 0.6 else None
            person.execute(f"UPDATE {outbox.table} SET headers = %s WHERE id = %s", [headers, row])
            time.sleep(dice.uniform(0, 0.005))
            person.commit()
            time.sleep(dice.uniform(0, 0.015))
            if not headers:
                del broken[row]
    outbox.assert_arrived_in_order(rows)
