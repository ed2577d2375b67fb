"""`outboxd find`."""

import json

import pytest

from harness import unique
from harness.cursor import CursorOutbox
from harness.inbox import Inbox
from harness.monitor import Monitor
from harness.tenants import Tenants


@pytest.fixture
def find(relays):
    def run(config, *arguments, status=0, **top_level):
        path = relays.write_config(*(config if isinstance(config, list) else [config]), **top_level)
        output = relays.finish("find", "--json", "-c", path, *arguments, status=status).output
        found = [json.loads(line) for line in output.splitlines()]
        return found[0] if len(found) == 1 else found

    return run


@pytest.mark.parametrize("dead", [None, "state = 'dead', error = $error", "delete"])
def test_each_state_of_a_row(relays, outbox, find, dead):
    config = outbox.config(dead=dead)
    outbox.add("k", "good")
    outbox.add("k", "bad", headers="[1]")
    relays.drain(config)
    outbox.add("k", "late")

    sent = find(config, "1", "--kafka")
    assert (sent["state"], sent["key"], sent["letter"]) == ("sent", "k", None)
    assert [(each["topic"], each["partition"], each["offset"]) for each in sent["records"]] == [
        (outbox.topic, 0, 0)
    ]
    died = find(config, "2")
    assert (died["state"], died["letter"]["state"], died["letter"]["row"]) == ("dead_letter", "open", "2")
    assert "headers_from" in died["reason"]
    assert find(config, "3").items() >= {"state": "pending", "reason": "no relay owns the outbox"}.items()
    for absent in ("4", "'; DROP TABLE x; --", "9" * 30):
        assert find(config, absent, status=1)["state"] == "unknown"

    path = relays.write_config(config)
    assert f"{died['letter']['id']} (open)" in relays.finish("find", "2", "-c", path).output
    heading, line = relays.finish("dlq", "list", "-c", path).output.splitlines()
    assert line[heading.index("EVENT") :].startswith("2 ")


def test_pending_row_says_what_holds_it(relays, outbox, find):
    monitor = Monitor()
    config = outbox.config(dead_letter={"max_per_minute": 0})
    outbox.add("k", "bad", headers="[1]")
    outbox.add("k", "behind")
    for _ in range(2):
        outbox.add("k", "homeless", topic="no.such.topic")
    relays.start(config, http=monitor.config)
    monitor.wait_for(held_count=2)
    reasons = [find(config, row, http=monitor.config)["reason"] for row in "124"]
    assert "headers_from" in reasons[0]
    assert "behind row 1 of its key" in reasons[1]
    assert "its topic is held" in reasons[2]


def test_row_that_pending_leaves_out_is_not_called_sent(relays, outbox, database, find):
    database.execute(f"ALTER TABLE {outbox.table} ADD due timestamptz DEFAULT now()")
    pending = "due BETWEEN '2000-01-01' AND now() AND state = 'new' AND key = '{}'"
    configs = [outbox.config(name=unique(key), pending=pending.format(key)) for key in "ab"]
    outbox.add("a", "sent")
    outbox.add("a", "tomorrow", due="tomorrow")
    outbox.add("a", "cancelled", state="cancelled")
    relays.drain(*configs)
    assert find(configs, "1").items() >= {"state": "sent", "outbox": configs[0]["name"]}.items()
    assert find(configs[0], "2")["state"] == "pending"
    assert find(configs[0], "3", status=1)["state"] == "unknown"


def test_deleted_row_is_found_in_kafka_by_its_event_id_within_the_bound(relays, outbox, find):
    config = outbox.config(sent="delete", event_id="'e-' || payload", topic=outbox.topic, topic_from=None)
    outbox.add_series(range(50))
    assert find(config, "e-7").items() >= {"state": "pending", "row": "8"}.items()
    relays.drain(config)
    assert "--kafka" in find(config, "e-7", status=1)["reason"]
    found = find(config, "e-7", "--kafka", "--last", "43")
    assert (found["state"], found["records"][0]["offset"]) == ("sent", 7)
    assert "last 42 records" in find(config, "e-7", "--kafka", "--last", "42", status=1)["reason"]


def test_without_kafka_a_settled_row_is_not_called_sent(relays, outbox, find, broker):
    config = outbox.config(dead=None)
    outbox.add("k", "bad", headers="[1]")
    relays.drain(config)
    with broker.denied(outbox.dead_letter_topic, "READ"):
        assert find(config, "1", status=1)["state"] == "unknown"


def test_id_of_several_columns(outbox, find):
    config = outbox.config(id=["key", "id"], order_by="id")
    outbox.add("a", "1")
    outbox.add("b:c", "2")
    assert [find(config, name)["row"] for name in ("(a,1)", "a:1", "b:c:2")] == ["(a,1)", "(a,1)", "(b:c,2)"]


def test_cursor_tenants_and_an_inboxs_letter(relays, database, broker, find):
    log, tenants, inbox = (
        CursorOutbox(database, broker, relays),
        Tenants(database, broker),
        Inbox(database, broker, relays),
    )
    database.execute(f"ALTER ROLE {database.role} RESET default_transaction_read_only")
    log.add("k", "sent")
    log.drain("beginning")
    log.add("k", "waiting")
    assert [find(log.config(), row)["state"] for row in "12"] == ["sent", "pending"]

    tenants.create_many(2)
    tenants.add("tenant_0")
    relays.drain(tenants.config())
    tenants.add("tenant_1")
    assert [(each["tenant"], each["state"]) for each in find(tenants.config(), "1")] == [
        ("tenant_0.outbox", "sent"),
        ("tenant_1.outbox", "pending"),
    ]
    assert len(find(tenants.config(), "tenant_0.outbox:1", "--kafka")["records"]) == 1

    inbox.install()
    inbox.poison(77)
    inbox.add([77])
    inbox.drain()
    found = find([], "77", outboxes=None, inboxes=[inbox.config()])
    assert (found["inbox"], found["state"]) == (inbox.name, "dead_letter")
