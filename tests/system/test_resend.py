"""`outboxd resend`."""

import pytest

from harness import Outbox
from harness.cursor import CursorOutbox
from harness.inbox import Inbox
from harness.tenants import Tenants


@pytest.fixture
def resend(relays):
    def run(config, where, *arguments, status=0):
        return relays.finish(
            "resend", "-c", relays.write_config(config), "--where", where, *arguments, status=status
        )

    return run


def test_one_keys_sent_rows_go_again_in_order_and_the_table_is_untouched(relays, database, broker, resend):
    outbox = Outbox(database, broker, partitions=3)
    outbox.add_series(range(7500), keys=3)
    outbox.add("k1", "dead", headers="[1]")
    relays.drain(outbox.config())
    outbox.add("k1", "pending")
    versions = f"SELECT sum(xmin::text::int8 + xmax::text::int8) FROM {outbox.table}"
    before, first = database.value(versions), [record for record in outbox.records() if record.key == b"k1"]

    rehearsal = resend(outbox.config(), "key = 'k1';", "--dry-run").output.splitlines()
    assert (rehearsal[1].split(), rehearsal[-1]) == (
        ["2", outbox.topic, "k1"],
        "2500 would be resent, 0 failed",
    )
    assert broker.count(outbox.topic) == 7500

    command = resend(outbox.config(), "key = 'k1' -- of one customer")
    assert command.output == "2500 resent, 0 failed\n"
    assert "left out 2" in command.log
    both = [(each.value, each.headers, each.source) for each in outbox.records() if each.key == b"k1"]
    assert both == 2 * [(each.value, each.headers, each.source) for each in first]
    assert database.value(versions) == before


def test_new_ids_get_past_an_inboxs_window(relays, outbox, database, broker, resend):
    inbox = Inbox(database, broker, relays, partitions=1)
    inbox.install()
    outbox.add_series(range(5))
    relays.drain(outbox.config())
    for arguments, handled in (([], 5), ([], 5), (["--new-ids"], 10)):
        resend(outbox.config(), "true", "--to", inbox.topic, *arguments)
        inbox.drain()
        assert inbox.count() == handled
    assert [each.headers["outboxd.resent"] for each in broker.records(inbox.topic)[10:]] == [
        b"1",
        b"2",
        b"3",
        b"4",
        b"5",
    ]


def test_row_that_is_refused_is_named_and_the_rest_go(outbox, broker, resend):
    for payload in ("before", "x" * 50_000, "after"):
        outbox.add("k", payload, state="sent")
    small = broker.create_topic(settings={"max.message.bytes": 10_000})
    command = resend(outbox.config(), "true", "--to", small, status=1)
    assert "row 2" in command.log
    assert [record.value for record in broker.records(small)] == [b"before", b"after"]


def test_bad_requests_change_nothing(relays, outbox, database, resend):
    outbox.add("k", "1", state="sent")
    assert 'did you mean "key"' in resend(outbox.config(), "kye = 'k'", status=1).log
    resend(outbox.config(), f"true); DELETE FROM {outbox.table}; --", status=1)
    database.execute(
        f"CREATE FUNCTION wipe() RETURNS bool LANGUAGE sql AS 'DELETE FROM {outbox.table} RETURNING true'"
    )
    resend(outbox.config(), "wipe()", status=1)
    assert "leaves no rows" in resend(outbox.config(sent="delete"), "true", status=1).log
    resend(outbox.config(), " ", status=2)
    two = relays.write_config(outbox.config(), outbox.config(name="other"))
    assert "--outbox" in relays.finish("resend", "-c", two, "--where", "true", status=2).log
    assert (outbox.count("sent"), outbox.delivered()) == (1, [])


def test_cursor_and_tenants(relays, database, broker, resend):
    tenants = Tenants(database, broker)
    for schema in tenants.create_many(2):
        tenants.add(schema, ["1", "2"])
    relays.drain(tenants.config())
    resend(tenants.config(), "id = 2")
    resend(tenants.config(), "id = 1", "--outbox", "tenant_1")
    tenants.expect({"tenant_0": ["1", "2", "2"], "tenant_1": ["1", "2", "2", "1"]})

    log = CursorOutbox(database, broker, relays)
    log.add("k", "sent")
    log.drain("beginning")
    log.add("k", "waiting")
    resend(log.config(), "true")
    log.expect("sent", "sent")


@pytest.mark.slow
def test_memory_does_not_follow_the_number_of_rows(outbox, database, resend):
    database.execute(f"""
        INSERT INTO {outbox.table} (key, payload, state)
        SELECT n % 100, repeat('x', 1000), 'sent' FROM generate_series(1, 100000) n""")
    few, many = (resend(outbox.config(), f"id <= {count}").peak_rss for count in (20_000, 100_000))
    assert many - few < 20 << 20
