"""Columns that do not mean what their type suggests: the relay sends what was meant, or stops and asks."""

import pytest

from harness import unique, wait_until
from services import PgBouncer, running

INSTANT = "2024-01-15 12:00:00.123Z"
INSTANT_MS = 1_705_320_000_123


@pytest.fixture
def check(relays):
    def run(config, status=0):
        command = relays.command("check", "-c", relays.write_config(config))
        assert command.wait() == status, command.output + command.log
        return command.output

    return run


@pytest.fixture
def refusal(relays, outbox, check):
    """Insist that `run` sends nothing, and that it and `check` both say these things."""

    def run(config, *words):
        pending = outbox.count("new")
        relay = relays.start(config)
        relay.wait_for_log("hint")
        relay.stop()
        for said in (relay.log, check(config, status=1)):
            assert all(word in said for word in words), said
        assert (outbox.records(), outbox.letters(), outbox.count("new")) == ([], [], pending)

    return run


def move_to(outbox, zone):
    outbox.database.execute(f"""
        ALTER DATABASE {outbox.database.name} SET TimeZone = '{zone}'; SET TimeZone = '{zone}';
        ALTER TABLE {outbox.table} ADD due timestamp DEFAULT now(), ADD done timestamp, ADD day date,
                                   ADD instant timestamptz DEFAULT '{INSTANT}'""")


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Jakarta"])
def test_local_time_waits_for_time_zone_and_is_then_due_on_time(relays, outbox, database, refusal, zone):
    move_to(outbox, zone)
    database.execute(f"""INSERT INTO {outbox.table} (payload, due)
                         VALUES ('due', now() - interval '1 minute'), ('early', now() + interval '1 hour')""")
    config = outbox.config(pending="state = 'new' AND due <= now()", sent="state = 'sent', done = now()")
    refusal(config, "pending", '"due" has no time zone', f"time_zone: {zone}")
    relays.drain({**config, "time_zone": zone})
    assert outbox.delivered() == ["due"]
    assert database.value(f"SELECT bool_and(now() - done BETWEEN '0' AND '10 min') FROM {outbox.table}")


NEED_A_ZONE = [
    {"pending": "state = 'new' AND (due IS NULL OR \"due\" < CURRENT_TIMESTAMP - interval '1s')"},
    {"pending": "state = 'new' AND coalesce(due, now()) <= now()"},
    {"pending": "state = 'new' AND due <= localtimestamp"},
    {"pending": "state = 'new' AND day <= current_date"},
    {"pending": "state = 'new' AND now() BETWEEN instant AND due"},
    {"pending": "state = 'new' AND due < instant"},
    {"pending": "state = 'new' AND is_due(due)"},
    {"pending": "state = 'new' AND (headers::json ->> 'due')::timestamp <= now()"},
    {"sent": "state = 'sent', done = now()"},
    {"sent": "(state, done) = ('sent', clock_timestamp())"},
    {"dead": "state = 'dead', done = CASE WHEN key > '' AND id > 0 THEN now() END"},
    {"cleanup": {"column": "done", "after": "1h"}},
    {"timestamp": "due"},
    {"timestamp": "coalesce(done, due)"},
    {"timestamp": "extract(epoch FROM due) * 1000"},
    {"headers": {"at": "due::timestamptz"}},
    {"payload": "json_build_object('at', CAST(due AS timestamp with time zone))"},
]
NEED_NONE = [
    {"pending": "done IS NULL AND instant <= now()", "sent": "delete", "dead": "delete"},
    {"pending": "state = 'new' AND due > '2024-01-01' AND instant < now() -- due <= now()"},
    {"pending": "state = 'new' AND due <= (now() - interval '1s') AT TIME ZONE 'UTC' AND instant < now()"},
    {"pending": "state = 'new' AND due AT TIME ZONE 'Asia/Jakarta' <= now()"},
    {"sent": "state = 'sent', done = timezone('UTC', now()), instant = now(), day = NULL"},
    {"order_by": "due", "headers": {"at": "due", "word": {"text": "due < now()"}}, "timestamp": "instant"},
    {"timestamp": "due AT TIME ZONE 'UTC'", "payload": "json_build_object('due', due, 'at', instant)"},
]


def test_only_sql_that_depends_on_the_zone_needs_it(relays, outbox, database):
    move_to(outbox, "Europe/London")
    database.execute("CREATE FUNCTION is_due(timestamp) RETURNS bool LANGUAGE sql RETURN $1 <= now()")

    def is_refused(overrides):
        peek = relays.command("peek", "-c", relays.write_config(outbox.config(**overrides)))
        assert peek.wait() == 0 or "time_zone: Europe/London" in peek.log, peek.log
        return peek.wait() != 0

    assert [each for each in NEED_A_ZONE if not is_refused(each)] == []
    assert [each for each in NEED_NONE if is_refused(each)] == []
    database.execute(f"ALTER ROLE {database.role} SET TimeZone = 'UTC'")
    assert is_refused({"timestamp": "due"})
    database.execute(f"ALTER DATABASE {database.name} SET TimeZone = 'Atlantic/Reykjavik'")
    assert not is_refused({"timestamp": "due"})


def test_zoneless_time_is_found_behind_functions_views_and_triggers(relays, outbox, database, check, refusal):
    move_to(outbox, "Asia/Jakarta")
    database.execute(f"""
        CREATE TABLE "Plan" (event bigint, "runAt" timestamp, ready bool);
        CREATE VIEW ripe AS SELECT event FROM "Plan" WHERE "runAt" <= now();
        GRANT SELECT ON "Plan", ripe TO {database.role};
        CREATE FUNCTION is_ripe(bigint) RETURNS bool RETURN $1 IN (TABLE ripe);
        CREATE FUNCTION is_due({outbox.table}) RETURNS bool LANGUAGE sql AS 'SELECT $1.due <= now()';
        CREATE FUNCTION is_ready(bigint) RETURNS bool RETURN $1 IN (SELECT event FROM "Plan" WHERE ready);
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.done = now(); RETURN NEW; END';
        INSERT INTO {outbox.table} (payload) VALUES ('due'), ('early');
        INSERT INTO "Plan" VALUES (1, now()), (2, now() + interval '1 hour')""")
    config = outbox.config(pending="state = 'new' AND is_ripe(id)")
    refusal(config, "pending", '"Plan"."runAt" has no time zone', "time_zone: Asia/Jakarta")
    for pending in (
        """id IN (SELECT event FROM "Plan" WHERE "runAt" < now())""",
        f"is_due({outbox.table}.*)",
    ):
        assert "has no time zone" in check(outbox.config(pending=f"state = 'new' AND {pending}"), status=1)
    check(outbox.config(pending=f"state = 'new' AND is_ready(id) AND {outbox.table}.done IS NULL"))

    database.execute(
        f"CREATE TRIGGER stamp BEFORE UPDATE ON {outbox.table} FOR EACH ROW EXECUTE FUNCTION stamp()"
    )
    refusal(outbox.config(), "sent", ".done has no time zone")
    relays.drain({**config, "time_zone": "Asia/Jakarta"})
    assert outbox.delivered() == ["due"]
    assert database.value(f"SELECT now() - max(done) BETWEEN '0' AND '10 min' FROM {outbox.table}")


@pytest.mark.parametrize("pooled", [False, True])
def test_time_zone_places_zoneless_times_and_changes_no_other(relays, outbox, database, pooled):
    move_to(outbox, "Europe/Helsinki")
    database.execute(f"INSERT INTO {outbox.table} (due) VALUES (timestamptz '{INSTANT}')")
    config = outbox.config(
        time_zone="Europe/Helsinki",
        id="id, instant",
        order_by="id",
        timestamp="due",
        key="instant",
        payload="convert_to(json_build_array(due, instant)::text, 'UTF8')",
        headers={"due": "due", "placed": "due::timestamptz", "hour": "to_char(instant, 'HH24')"},
        headers_from="json_build_object('inner', instant)",
    )
    pooler = PgBouncer(database.url)
    with running(*[pooler] * pooled):
        relays.drain(config, postgres=pooler.url if pooled else database.url)
    (record,) = outbox.records()
    in_utc = b"2024-01-15 12:00:00.123+00"
    assert (record.timestamp, record.key) == (INSTANT_MS, in_utc)
    assert record.value == b'["2024-01-15T14:00:00.123", "2024-01-15T12:00:00.123+00:00"]'
    assert record.headers == {
        "id": b"1:" + in_utc,
        "due": b"2024-01-15 14:00:00.123",
        "placed": in_utc,
        "hour": b"12",
        "inner": b"2024-01-15T12:00:00.123+00:00",
    }


def test_cleanup_deletes_nothing_by_a_guessed_zone(relays, outbox, database):
    move_to(outbox, "America/Los_Angeles")
    database.execute(f"""INSERT INTO {outbox.table} (payload, state, done)
                         VALUES ('old', 'sent', now() - interval '2h'), ('fresh', 'sent', now())""")
    config = outbox.config(cleanup={"column": "done", "after": "1h"})
    relay = relays.start(config)
    relay.wait_for_log("cleaning up.*no time zone")
    relay.stop()
    assert outbox.count("sent") == 2
    relays.start({**config, "time_zone": "America/Los_Angeles"})
    wait_until(lambda: outbox.count("sent") < 2, "the cleanup")
    assert outbox.payloads("sent") == ["fresh"]


def test_text_without_a_zone_needs_one_too(relays, outbox, refusal):
    move_to(outbox, "Europe/Helsinki")
    outbox.add("a", "2024-01-15T14:00:00.123")
    refusal(outbox.config(timestamp="payload"), "time_zone: Europe/Helsinki")
    outbox.add("b", INSTANT)
    relays.drain(outbox.config(timestamp="payload"))
    assert "time_zone" in outbox.letters()[0].notes["error"]
    outbox.add("a", "2024-01-15T14:00:00.123")
    relays.drain(outbox.config(timestamp="payload", time_zone="Europe/Helsinki"))
    assert [record.timestamp for record in outbox.records()] == [INSTANT_MS] * 2


def test_zone_that_would_be_misread_is_refused(outbox, check):
    move_to(outbox, "Europe/Helsinki")
    for offset in ("+02:00", "UTC+2", "2", "x'y"):
        check(outbox.config(time_zone=offset), status=78)
    assert 'knows no zone "Europe/Helsingfors"' in check(outbox.config(time_zone="Europe/Helsingfors"), 1)
    local = outbox.config(time_zone="Europe/Helsinki")
    assert "::timestamptz" in check({**local, "timestamp": "extract(epoch FROM due) * 1000"}, 1)
    check({**local, "timestamp": "extract(epoch FROM due::timestamptz) * 1000"})
    assert "clocks go back" in check({**local, "order_by": "due"})


@pytest.mark.parametrize(
    ("unit", "number", "remedy"),
    [
        ("seconds", INSTANT_MS / 1000, "* 1000"),
        ("microseconds", INSTANT_MS * 1000, "/ 1000"),
        ("nanoseconds", INSTANT_MS * 1000_000, "/ 1000000"),
    ],
)
def test_timestamp_in_another_unit_stops_the_outbox(relays, outbox, database, refusal, unit, number, remedy):
    database.execute(f"ALTER TABLE {outbox.table} ADD at numeric")
    outbox.add("a", "1", at=number)
    refusal(outbox.config(timestamp="at"), f"like {unit}", f'timestamp: at::numeric {remedy}"')
    relays.drain(outbox.config(timestamp=f"at::numeric {remedy}"))
    assert [record.timestamp for record in outbox.records()] == [INSTANT_MS]


def test_one_timestamp_in_seconds_is_a_bad_row_that_a_mended_config_replays(relays, outbox):
    outbox.add("a", str(INSTANT_MS // 1000))
    outbox.add("a", str(INSTANT_MS))
    relays.drain(outbox.config(timestamp="payload::int8"))
    (letter,) = outbox.letters()
    assert "like seconds" in letter.notes["error"]
    for timestamp, status in (("payload::int8", 1), ("payload::int8 * 1000", 0)):
        config = relays.write_config(outbox.config(timestamp=timestamp))
        assert relays.command("dlq", "replay", "--all", "-c", config).wait() == status
    assert [record.timestamp for record in outbox.records()] == [INSTANT_MS, INSTANT_MS - 123]


def large_object(database, content):
    number = database.value("SELECT lo_from_bytea(0, %s)", content)
    database.execute(f"GRANT SELECT ON LARGE OBJECT {number} TO {database.role}")
    return number


@pytest.mark.parametrize("kind", ["oid", "lo"])
def test_large_object_goes_out_as_its_content(relays, outbox, database, kind):
    database.execute(f"CREATE DOMAIN lo AS oid; ALTER TABLE {outbox.table} ADD body {kind}, ADD meta {kind}")
    meta = large_object(database, b'{"a": "b"}')
    outbox.add("a", None, body=large_object(database, b"\xff\x00" * 50_000), meta=meta)
    outbox.add("a", None, body=1)
    outbox.add("a", None)
    headers = {"raw": "meta", "number": "meta::int8"}
    relays.drain(outbox.config(payload="body", headers_from="meta", headers=headers, sent="delete"))
    first, last = outbox.records()
    assert (first.value, last.value) == (b"\xff\x00" * 50_000, None)
    assert first.headers == {"id": b"1", "a": b"b", "raw": b'{"a": "b"}', "number": b"%d" % meta}
    (letter,) = outbox.letters()
    assert "large object 1 does not exist" in letter.notes["error"]


def test_large_object_that_may_not_be_read_blames_no_row(outbox, database, refusal):
    database.execute(f"ALTER TABLE {outbox.table} ADD body oid DEFAULT lo_from_bytea(0, 'secret')")
    outbox.add("a", None)
    refusal(outbox.config(payload="body"), "large object", "GRANT")


def test_text_that_names_large_objects_stops_the_outbox(relays, outbox, database, refusal):
    outbox.add("a", str(large_object(database, b"content")))
    refusal(outbox.config(), "payload: payload::oid")
    relays.drain(outbox.config(payload="payload::oid"))
    assert outbox.delivered() == ["content"]


UNEVEN_IDS = {
    "INCREMENT 50": "ALTER TABLE {table} ALTER id SET INCREMENT 50",
    "CACHE 20": "ALTER TABLE {table} ALTER id SET CACHE 20",
    "INCREMENT -1": """CREATE SEQUENCE shared INCREMENT -1;
                       ALTER TABLE {table} ALTER id DROP IDENTITY, ALTER id SET DEFAULT nextval('shared')""",
    "INCREMENT 25": "ALTER TABLE {table} ALTER id DROP IDENTITY; CREATE SEQUENCE {table}_seq INCREMENT 25",
    "INCREMENT 10": """ALTER TABLE {table} ALTER id DROP IDENTITY;
                       CREATE SEQUENCE "EntityFrameworkHiLoSequence" INCREMENT 10""",
}


@pytest.mark.parametrize("flaw", UNEVEN_IDS)
def test_id_drawn_in_blocks_is_no_default_order(relays, outbox, database, refusal, check, flaw):
    database.execute(UNEVEN_IDS[flaw].format(table=outbox.table))
    database.execute(f"ALTER TABLE {outbox.table} ADD created_at timestamptz DEFAULT now()")
    for payload, number in enumerate([1, 51, 2, 52]):
        outbox.add("a", str(payload), id=number)
    refusal(outbox.config(), flaw, '"order_by: created_at"')
    check(outbox.config(key=None))
    check(outbox.config(ordering="none"))
    assert flaw in check(outbox.config(order_by="id"))
    relays.drain(outbox.config(order_by="created_at"))
    assert outbox.delivered() == ["0", "1", "2", "3"]


def test_another_tables_sequence_says_nothing_of_the_id(outbox, database, check):
    other = unique("other")
    database.execute(f"""
        ALTER TABLE {outbox.table} ALTER id DROP IDENTITY;
        CREATE TABLE {other} (id int GENERATED ALWAYS AS IDENTITY (CACHE 20));
        CREATE SEQUENCE {other}_seq INCREMENT 50""")
    check(outbox.config())
    database.execute(f"CREATE SEQUENCE stray INCREMENT 50; CREATE SEQUENCE {outbox.table}_seq")
    check(outbox.config())
