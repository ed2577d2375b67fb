"""The daemon as an idempotent consumer."""

import json
import signal
from contextlib import closing
from datetime import UTC, datetime

import pytest
from kafka import KafkaProducer

from harness import unique, wait_until
from harness.inbox import HANDLER, Inbox
from harness.letters import join_letters
from harness.monitor import Monitor
from services import PgBouncer, running
from services.proxy import Direction

# A request starts with its size and its API key.
LIST_OFFSETS = rb"\A....\x00\x02"


@pytest.fixture
def monitor():
    return Monitor()


def wait_for_inbox(monitor, condition):
    def matching():
        code, body = monitor.request("/status")
        return code == 200 and next(filter(condition, json.loads(body)["inboxes"]), None)

    return wait_until(matching, "the inbox's status")


def printed(command, status=0):
    assert command.wait() == status, command.log
    return command.output


def test_records_are_handled_once_and_in_order_and_their_offsets_committed(inbox):
    inbox.add([*range(3000), *range(100)])
    assert inbox.drain().logged("3000 handled, 100 repeated")
    inbox.assert_handled(range(3000))
    inbox.add([3000])
    assert inbox.drain().logged(" 1 handled, 0 repeated")
    assert inbox.drain(group=unique("group")).logged(" 0 handled, 3101 repeated")


def test_the_handler_gets_the_record_as_it_is(inbox, database):
    headers = [("id", b"\x00\xff"), ("twice", b"1"), ("twice", 'é"\n'.encode()), ("empty", b"")]
    inbox.produce(
        {"key": b"\x00k", "value": b"\xff\x00", "headers": headers, "partition": 1, "timestamp_ms": 1500},
        {"key": b"", "value": None, "partition": 1, "timestamp_ms": 2000},
    )
    inbox.drain()
    as_json = {"id": "\\x00ff", "twice": 'é"\n', "empty": "", "outboxd.repeated": {"twice": ["1", 'é"\n']}}
    assert [row[1:] for row in database.execute("SELECT * FROM seen ORDER BY place")] == [
        ("\\x00ff", inbox.topic, 1, 0, b"\x00k", b"\xff\x00", as_json, datetime.fromtimestamp(1.5, UTC)),
        (None, inbox.topic, 1, 1, b"", None, {}, datetime.fromtimestamp(2, UTC)),
    ]


def test_the_handler_can_see_every_header_of_a_name(inbox, database):
    database.execute("""
        CREATE TABLE tags (n serial, tags text[], last text); GRANT ALL ON tags, tags_n_seq TO PUBLIC;
        CREATE FUNCTION on_tags(m outboxd.message) RETURNS void LANGUAGE sql AS $$
            INSERT INTO tags (tags, last) VALUES (outboxd.header_values(m, 'tag'), m.headers ->> 'tag') $$""")
    cases = [
        [("tag", b"a"), ("other", b"x"), ("tag", b"\x01" * 500), ("tag", b"\xff")],
        [("tag", b"only"), ("outboxd.repeated", b'{"tag": ["forged"]}')],
        [],
    ]
    inbox.produce(*({"value": b"", "headers": headers, "partition": 0} for headers in cases))
    inbox.drain(handler="on_tags")
    assert database.execute("SELECT tags, last FROM tags ORDER BY n").fetchall() == [
        (["a", "\x01" * 500, "\\xff"], "\\xff"),
        (["only"], "only"),
        ([], None),
    ]


OWN_SETTINGS = {
    "TimeZone": "America/Los_Angeles",
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "iso_8601",
    "bytea_output": "escape",
    "extra_float_digits": "0",
    "standard_conforming_strings": "off",
    "lock_timeout": "3s",
    "max_parallel_workers_per_gather": "3",
    "default_transaction_isolation": "serializable",
}


@pytest.mark.parametrize("pooled", [False, True])
def test_the_handler_sees_the_databases_own_settings(inbox, database, pooled):
    database.execute("""
        CREATE TABLE stamped (at timestamp DEFAULT now(), settings jsonb); GRANT ALL ON stamped TO PUBLIC;
        CREATE FUNCTION stamp(m outboxd.message) RETURNS void LANGUAGE sql AS $$
            INSERT INTO stamped (settings)
            SELECT jsonb_object_agg(name, current_setting(name)) FROM pg_settings $$""")
    for name, value in OWN_SETTINGS.items():
        database.execute(f"ALTER DATABASE {database.name} SET {name} = '{value}'")
    inbox.add(range(2))
    pooler = PgBouncer(database.url)
    with running(*[pooler] * pooled):
        inbox.drain(handler="stamp", postgres=pooler.url if pooled else None)
    unchanged = {"transaction_isolation": "serializable", "enable_seqscan": "on", "row_security": "on"}
    for settings in database.column("SELECT settings FROM stamped"):
        assert (OWN_SETTINGS | unchanged).items() <= settings.items()
    is_local = "SELECT now() AT TIME ZONE 'America/Los_Angeles' - at BETWEEN '0' AND '10 min' FROM stamped"
    assert database.column(is_local) == [True, True]


def test_a_real_serialization_failure_counts_against_no_record(inbox, database, broker):
    database.execute(f"""
        ALTER DATABASE {database.name} SET default_transaction_isolation = 'repeatable read';
        CREATE TABLE counter AS SELECT 0 AS n; GRANT ALL ON counter TO PUBLIC;
        CREATE FUNCTION add_one(m outboxd.message) RETURNS void LANGUAGE sql
        AS 'UPDATE counter SET n = n + 1'""")
    inbox.add([0])
    with database.connect() as rival:
        rival.execute("UPDATE counter SET n = 10")
        inbox.start(handler="add_one", retry={"attempts": 1, "initial": "10ms"})
        waits = "SELECT count(*) FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
        wait_until(lambda: database.value(waits, rival.info.backend_pid), "the handler to wait")
    wait_until(lambda: database.value("SELECT n FROM counter") == 11, "the second try")
    assert not broker.has_topic(inbox.dead_letter_topic)


@pytest.mark.parametrize(("id_header", "expected"), [(None, [0, 1, 3, 4]), ("mine", [0, 1, 2, 3])])
def test_a_repeat_is_known_by_its_headers(inbox, database, id_header, expected):
    events = [[("ce_source", source), ("ce_id", b"1")] for source in (b"a", b"b", b"a")]
    own = [[("mine", b"x")]] * 2
    inbox.produce(*({"value": b"", "headers": headers, "partition": 0} for headers in events + own))
    inbox.drain(id_header=id_header)
    assert database.column('SELECT "offset" FROM seen ORDER BY place') == expected


def test_aborted_records_are_not_handled_and_leave_no_lag(inbox, broker):
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=unique("tx"))) as producer:
        producer.init_transactions()
        for number, end in [(0, producer.abort_transaction), (2, producer.commit_transaction)]:
            producer.begin_transaction()
            producer.send(inbox.topic, b"%d" % number, partition=0).get(30)
            end()
    broker.wait_for_transactions(inbox.topic)
    inbox.drain()
    inbox.assert_handled([2])
    assert json.loads(printed(inbox.command("status", "--json")))["inboxes"][0]["lag"] == 0


def test_a_bad_record_holds_only_its_partition_until_it_passes(inbox, monitor):
    inbox.poison(100)
    inbox.add(range(2000))
    http = {"http": monitor.config}
    inbox.start(top_level=http, dead_letter={"max_per_minute": 0})
    inbox.assert_handled([*range(0, 100, 2), *range(1, 2000, 2)])
    inbox.add(range(2000, 2100))
    status = wait_for_inbox(monitor, lambda it: it["lag"] == 1000 and it["held"][0]["attempts"] > 3)
    assert (status["state"], status["held"][0]["row"]) == ("relaying", "0:50")
    assert "at RAISE (SQLSTATE P0001); no dead letter" in printed(inbox.command("status", top_level=http))
    inbox.cure()
    inbox.assert_handled(range(2100))


@pytest.mark.parametrize("sqlstate", ["P0001", "40001"])
def test_a_record_that_keeps_failing_is_dead_lettered_and_replayed_to_its_inbox_alone(
    inbox, broker, database, sqlstate
):
    inbox.poison(7, sqlstate)
    inbox.produce(*({"key": b"k", "value": b"%d" % n, "partition": 1} for n in range(1, 40, 2)))
    inbox.drain()
    inbox.assert_handled(n for n in range(1, 40, 2) if n != 7)
    (letter,) = join_letters(broker.records(inbox.dead_letter_topic))
    assert (letter.key, letter.value) == (b"k", b"7")
    expected = {
        "error": "poisoned",
        "topic": inbox.topic,
        "outbox": inbox.name,
        "attempts": "3",
        "offset": "3",
    }
    assert expected.items() <= letter.notes.items()

    assert printed(inbox.command("dlq", "replay", "--all"), 1) == "0 replayed, 1 failed\n"
    inbox.cure()
    for choice in ("--all", letter.notes["letter"]):
        replay = inbox.command("dlq", "replay", choice, "--outbox", inbox.name)
        assert printed(replay) == "1 replayed, 0 failed\n"
    assert database.column("""SELECT "offset" FROM seen WHERE payload = '7'""") == [3]
    assert broker.count(inbox.topic) == 20
    assert printed(inbox.command("dlq", "list", "--open")) == ""


@pytest.mark.parametrize(("sqlstate", "state"), [("53100", "relaying"), ("42P01", "stopped")])
def test_trouble_inside_the_handler_that_is_no_records_fault_blames_none(inbox, monitor, sqlstate, state):
    inbox.poison(4, sqlstate)
    inbox.add(range(10))
    inbox.start(top_level={"http": monitor.config})
    status = wait_for_inbox(monitor, lambda it: it["retries"] > 5 and it["held"])
    assert (status["state"], status["held"][0]["attempts"], status["dead_letters"]) == (state, 0, 0)
    inbox.cure()
    inbox.assert_handled(range(10))
    monitor.wait_for_code("/readyz", 200)


@pytest.mark.parametrize(
    ("breaking", "mending"),
    [
        ("REFRESH MATERIALIZED VIEW rates WITH NO DATA", "REFRESH MATERIALIZED VIEW rates"),
        ("SELECT setval('numbers', 100)", "ALTER SEQUENCE numbers NO MAXVALUE"),
    ],
)
def test_records_wait_while_something_that_the_handler_uses_is_unfit(inbox, database, breaking, mending):
    database.execute(f"""
        CREATE MATERIALIZED VIEW rates AS SELECT 1 AS rate;
        CREATE SEQUENCE numbers MAXVALUE 100;
        GRANT SELECT ON rates TO PUBLIC;
        GRANT USAGE ON numbers TO PUBLIC;
        CREATE FUNCTION rated(m outboxd.message) RETURNS void LANGUAGE sql
        AS $$ SELECT nextval('numbers') FROM rates; SELECT on_record(m) $$;
        {breaking}""")
    inbox.add(range(4))
    inbox.start(handler="rated", retry={"attempts": 1, "max": "200ms"}).wait_for_log("holds its|dead letter")
    database.execute(mending)
    inbox.assert_handled(range(4))


def test_a_missing_schema_or_handler_stops_the_inbox_and_blames_no_record(database, broker, relays, monitor):
    inbox = Inbox(database, broker, relays)
    inbox.add(range(10))
    inbox.start(top_level={"http": monitor.config}, retry={"attempts": 1})
    wait_for_inbox(monitor, lambda it: it["state"] == "stopped" and it["hint"] == "run: outboxd migrate")
    assert monitor.request("/readyz")[0] == 503
    inbox.install()
    inbox.wait_for(10)

    database.execute("DROP FUNCTION on_record")
    inbox.add(range(10, 20))
    wait_for_inbox(monitor, lambda it: "there is no handler on_record" in (it["error"] or ""))
    database.execute(HANDLER)
    inbox.assert_handled(range(20))
    assert not broker.has_topic(inbox.dead_letter_topic)


def test_a_topic_is_found_once_it_exists(inbox, broker):
    late = unique("late")
    relay = inbox.start(topics=[late])
    relay.wait_for_log(f"waiting for a topic.*{late}")
    broker.create_topic(late)
    inbox.produce({"topic": late, "value": b"0"})
    inbox.assert_handled([0])


def test_records_without_ids_in_a_topic_that_was_made_anew_are_no_repeats(inbox, broker):
    inbox.produce({"value": b"0", "partition": 0, "timestamp_ms": 1000})
    inbox.drain()
    broker.delete_topic(inbox.topic)
    wait_until(lambda: not broker.has_topic(inbox.topic), "the topic to go")
    broker.create_topic(inbox.topic)
    inbox.produce({"value": b"2", "partition": 0, "timestamp_ms": 1001})
    assert inbox.drain(group=unique("group")).logged(" 1 handled, 0 repeated")
    assert inbox.drain(group=unique("group")).logged(" 0 handled, 1 repeated")


def test_it_stops_after_the_topic_of_its_waiting_records_is_deleted(inbox, broker, monitor):
    inbox.poison(0)
    inbox.add(range(400))
    relay = inbox.start(top_level={"http": monitor.config}, dead_letter={"max_per_minute": 0})
    inbox.wait_for(200)
    broker.delete_topic(inbox.topic)
    wait_for_inbox(monitor, lambda it: it["state"] == "standby")
    relay.stop()


def test_records_that_kafka_deleted_before_they_were_read_are_reported(inbox, broker):
    inbox.add([0])
    inbox.drain()
    inbox.add([2, 4])
    broker.delete_records(inbox.topic, before=2)
    assert inbox.drain().logged(f"warn .*outboxd.{inbox.name}.* records may have been deleted.*{inbox.topic}")
    inbox.assert_handled([0, 4])


def test_a_waiting_partition_is_tried_again_while_kafka_is_silent(inbox, kafka_proxy):
    inbox.poison(0)
    inbox.add(range(0, 400, 2))
    # With this, only the inbox's own deadline ends a wait for Kafka.
    kafka = {"brokers": kafka_proxy.address, "properties": {"socket.timeout.ms": 300_000}}
    relay = inbox.start(top_level={"kafka": kafka}, dead_letter={"max_per_minute": 0})
    relay.wait_for_log("stays and holds its partition")
    kafka_proxy.silence_at(LIST_OFFSETS, Direction.BOTH)
    kafka_proxy.wait_until_silent()
    inbox.cure()
    inbox.wait_for(100)
    kafka_proxy.resume()
    inbox.assert_handled(range(0, 400, 2))


def test_a_slow_handler_gets_smaller_batches(inbox, database):
    database.execute("""
        CREATE FUNCTION slowly(m outboxd.message) RETURNS void LANGUAGE sql
        AS 'SELECT pg_sleep(0.04); SELECT on_record(m)'""")
    inbox.add(range(40))
    assert inbox.drain(handler="slowly", claim_timeout="2s").logged(" 0 dead-lettered")
    inbox.assert_handled(range(40))


def test_the_handler_is_under_row_level_security_and_the_usual_planner(inbox, database):
    database.execute("""
        ALTER TABLE seen ENABLE ROW LEVEL SECURITY;
        CREATE POLICY usual ON seen USING (current_setting('enable_bitmapscan') = 'on')""")
    inbox.add([0])
    inbox.drain()
    inbox.assert_handled([0])


def test_it_works_behind_a_transaction_pooler(inbox, database):
    inbox.poison(3)
    inbox.add(range(100))
    pooler = PgBouncer(database.url)
    with running(pooler):
        inbox.drain(postgres=pooler.url)
    inbox.assert_handled(number for number in range(100) if number != 3)


def test_a_commit_whose_answer_is_lost_takes_effect_once(inbox, database, postgres_proxy, monitor):
    database.execute("""
        CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON seen INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION gate();
        SELECT pg_advisory_lock(1)""")
    inbox.add([0])
    through_proxy = database.url_at(postgres_proxy.address)
    inbox.start(top_level={"http": monitor.config}, postgres=through_proxy, retry={"attempts": 1})
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND wait_event = 'advisory'"
    wait_until(lambda: database.value(waiting, database.role), "the commit to reach the gate")
    postgres_proxy.silence(Direction.TO_CLIENT)
    database.execute("SELECT pg_advisory_unlock(1)")
    inbox.wait_for(1)
    postgres_proxy.cut()
    postgres_proxy.resume()
    assert wait_for_inbox(monitor, lambda it: it["repeated"] == 1)["dead_letters"] == 0
    inbox.assert_handled([0])


def test_a_record_stays_while_its_letter_cannot_be_written(inbox, broker):
    broker.create_topic(inbox.dead_letter_topic)
    inbox.poison(0)
    inbox.add([0, 2])
    with broker.writes_denied(inbox.dead_letter_topic):
        inbox.start().wait_for_log("stays and holds its partition: .* at RAISE .*; no dead letter")
        assert inbox.count() == 0
    inbox.assert_handled([2])
    assert [letter.value for letter in join_letters(broker.records(inbox.dead_letter_topic))] == [b"0"]


def test_a_letter_can_be_replayed_to_another_topic(inbox, broker):
    inbox.poison(1)
    inbox.add([1])
    inbox.drain()
    other = broker.create_topic()
    printed(inbox.command("dlq", "replay", "--all", "--to", other))
    assert [(record.value, record.headers) for record in broker.records(other)] == [(b"1", {"id": b"1"})]


def test_it_rides_out_kafkas_silence_and_stops_during_it(inbox, kafka_proxy):
    relay = inbox.start(top_level={"kafka": {"brokers": kafka_proxy.address}})
    inbox.add(range(10))
    inbox.wait_for(10)
    kafka_proxy.cut()
    inbox.add(range(10, 20))
    inbox.assert_handled(range(20))
    kafka_proxy.silence()
    relay.stop()


def test_nothing_is_lost_repeated_or_reordered_across_rebalances_and_a_kill(inbox, database):
    database.execute("""
        CREATE FUNCTION slowly(m outboxd.message) RETURNS void LANGUAGE sql
        AS 'SELECT pg_sleep(0.002); SELECT on_record(m)'""")
    inbox.add(range(3000))
    first = inbox.start(handler="slowly", batch_size=20)
    inbox.wait_for(1)
    second = inbox.start(handler="slowly", batch_size=20)
    second.wait_for_log("consuming")
    first.kill()
    assert inbox.count() < 3000
    inbox.assert_handled(range(3000))


def test_a_reload_adds_an_inbox(inbox, relays):
    outbox = {"table": "outboxd.outbox"}
    path = relays.write_config(outbox)
    relay = relays.command("run", "-c", path)
    relay.wait_for_log("relaying")
    path.write_text(relays.write_config(outbox, inboxes=[inbox.config()]).read_text())
    relay.send(signal.SIGHUP)
    inbox.add(range(5))
    inbox.assert_handled(range(5))
    assert not relay.logged("stopping")


def test_check_and_status_give_the_lag_and_name_what_is_missing(inbox):
    inbox.add(range(5))
    assert "up to 5 records to read, in 2 partitions" in printed(inbox.command("check"))
    assert printed(inbox.command("status")).splitlines()[1].split()[:3] == [inbox.name, "-", "5"]
    findings = printed(inbox.command("check", handler="nobody", topics=["nowhere"]), 1)
    assert "there is no handler nobody(outboxd.message)" in findings
    assert 'topic "nowhere" does not exist' in findings
    assert "there is no handler" in printed(inbox.command("status", handler="nobody"), 1)
    assert inbox.count() == 0


def test_a_value_that_the_handler_fails_on_is_in_the_letter_and_not_in_the_log(inbox, broker, database):
    database.execute("""
        CREATE FUNCTION casting(m outboxd.message) RETURNS void LANGUAGE sql
        AS $$ SELECT convert_from(m.payload, 'UTF8')::int $$""")
    inbox.produce({"value": b"card 4111"})
    relay = inbox.command("run", "--once", handler="casting")
    assert relay.wait() == 0
    assert relay.logged("invalid input syntax")
    assert "card 4111" not in relay.log
    (letter,) = join_letters(broker.records(inbox.dead_letter_topic))
    assert "card 4111" in letter.notes["error"]
