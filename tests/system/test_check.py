"""Each finding of check, and that its fix, pasted as it is, clears it."""

import re
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, admin

from harness import Broker, incompressible, unique, wait_until
from harness.wal import allow_replication, invalidate_slots
from services import Kafka, PgBouncer, running
from services.ports import HOST, reserve_port

LARGE = 60_000


@pytest.fixture
def check(relays):
    def run(*outboxes, status=0, options=(), **top_level):
        command = relays.command("check", "-c", relays.write_config(*outboxes, **top_level), *options)
        assert command.wait() == status, command.output + command.log
        return command.output

    return run


def paste(database, report):
    fixes = re.findall(r"fix: (.*;)$", report, re.MULTILINE)
    assert fixes, report
    for fix in fixes:
        database.execute(fix)
    return fixes


def test_a_sound_outbox_passes_and_nothing_changes(check, outbox, database, broker, delivery):
    outbox.add_series(range(3))
    rows = f"SELECT (xmin, ctid, t)::text FROM {outbox.table} t"
    before = database.column(rows)
    report = check(outbox.config(delivery=delivery))
    assert report.endswith("0 problems, 0 warnings\n")
    assert "would send 3 rows" in report
    assert "`dead` clears `pending`" in report
    assert ("transactional id" in report) == (delivery == "exactly_once")
    assert database.column(rows) == before
    assert outbox.records() == []
    assert not broker.has_topic(outbox.dead_letter_topic)
    assert not broker.has_topic(f"outboxd.markers.{outbox.table}")


def test_both_servers_are_reported_when_down_and_offline_asks_neither(check, outbox):
    nowhere = f"{HOST}:{reserve_port()}"
    servers = {"postgres": f"postgresql://u:hunter2@{nowhere}/db", "kafka": {"brokers": nowhere}}
    report = check(outbox.config(), status=1, options=["--timeout", "200ms"], **servers)
    assert "Kafka does not answer" in report
    assert "connecting to PostgreSQL" in report
    assert "hunter2" not in report
    check(outbox.config(), options=["--offline"], **servers)


@pytest.mark.parametrize("option", ["", "?target_session_attrs=any"])
def test_a_read_only_server_is_a_problem(check, outbox, database, option):
    database.execute(f"ALTER ROLE {database.role} SET default_transaction_read_only = on")
    assert "read-only" in check(outbox.config(), status=1, postgres=database.url + option)


def test_the_grants_on_offer_are_enough_to_run(check, relays, outbox, database):
    outbox.add_series(range(3))
    database.execute(f"""
        REVOKE ALL ON {outbox.table} FROM {database.role};
        REVOKE ALL ON SCHEMA public FROM PUBLIC;
        ALTER TABLE {outbox.table} ENABLE ROW LEVEL SECURITY""")
    config = outbox.config(table=f"public.{outbox.table}", sent="delete")
    assert len(paste(database, check(config, status=1))) == 5
    check(config)
    relays.drain(config)
    assert outbox.delivered() == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("mistake", "finding"),
    [
        ({"table": "nothing"}, r'yaml:\d+:\d+: table: table "nothing" does not exist'),
        ({"key": "kee"}, r'yaml:\d+:\d+: key: .* no column "kee"\n.*did you mean "key"'),
        ({"topic_from": "orders"}, r'no column "orders"\n.*single quotes.*\{text: '),
        ({"key": "payload::int"}, "1 of the first 1 row cannot be sent\n.*row 1: .*invalid input"),
        ({"pending": "payload::int > 0"}, "counting the backlog: invalid input"),
        ({"sent": "error = 'none'"}, "sent: it leaves the row pending"),
        ({"dead": "state = NULL"}, "dead: null value"),
        ({"partition": "4"}, "has no partition 4"),
        ({"cleanup": {"column": "state", "after": "1d"}}, "cleanup.column: .* which is no time"),
    ],
)
def test_a_mistake_is_a_problem_with_its_place(check, outbox, mistake, finding):
    outbox.add("k", "\x1b[2Jtext")
    report = check(outbox.config(**mistake), status=1)
    assert re.search("PROBLEM .*" + finding, report), report
    assert "\x1b" not in report


def test_sent_is_judged_even_without_a_row(check, outbox):
    assert "sets no column that `pending` tests" in check(outbox.config(pending="true"), status=1)


@pytest.mark.parametrize("state", ["sent", "new"])
def test_a_large_table_needs_an_index_and_the_one_on_offer_serves(check, outbox, database, state):
    database.execute(f"""
        DROP INDEX {outbox.table}_id_idx;
        ALTER TABLE {outbox.table} ADD due timestamptz DEFAULT now()""")
    config = outbox.config(pending="state = 'new' -- why\n AND due <= now() AND key <> ' AND ('")
    assert "will be slow once they are many" in check(config)
    database.execute(
        f"INSERT INTO {outbox.table} (key, state) SELECT 'k', '{state}' FROM generate_series(1, {LARGE})"
    )
    report = check(config, status=1)
    assert "no usable index" in report
    (fix,) = paste(database, report)
    assert "now()" not in fix
    assert "0 warnings" in check(config)


def test_each_partition_gets_its_index(check, outbox, database):
    database.execute(f"""
        CREATE TABLE parted (LIKE {outbox.table} INCLUDING DEFAULTS) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parted (id, state) SELECT generate_series(1, {LARGE}), 'sent'""")
    config = outbox.config(table="parted", id="id")
    assert len(paste(database, check(config, status=1))) == 2
    assert "ids may collide: no unique index" in check(config)


def test_each_child_of_an_inheritance_parent_gets_its_indexes_once(check, outbox, database):
    def add_child(name):
        database.execute(f"""
            CREATE TABLE {name} () INHERITS ({outbox.table});
            INSERT INTO {name} (id, state) SELECT generate_series(1, {LARGE}), 'sent'""")

    database.execute(f"ALTER TABLE {outbox.table} ADD sent_at timestamptz")
    config = outbox.config(
        sent="state = 'sent', sent_at = now()", cleanup={"column": "sent_at", "after": "1d"}
    )
    for child, lacking in [("first", ["first", "first", outbox.table]), ("second", ["second", "second"])]:
        add_child(child)
        fixes = paste(database, check(config, status=1))
        assert [re.search(r"ON public\.(\w+)", fix)[1] for fix in fixes] == lacking
        assert "CREATE INDEX" not in check(config)


def many_outboxes(outbox, count, **keys):
    for number in range(count):
        outbox.database.execute(f"CREATE TABLE t{number} (LIKE {outbox.table} INCLUDING ALL)")
    return [outbox.config(table=f"t{number}", **keys) for number in range(count)]


def test_what_many_outboxes_share_is_said_once(check, outbox):
    missing = unique("missing")
    report = check(*many_outboxes(outbox, 8, topic_from=None, topic=missing), status=1)
    findings, _, again = report.partition("found again\n")
    assert (findings.count(f'"{missing}" does not exist'), report.count("ids may collide")) == (1, 1)
    assert "in outbox t1, outbox t2, outbox t3, outbox t4, outbox t5 and 2 more\n" in again
    assert report.endswith("1 problem, 1 warning\n")


def test_same_words_with_another_fix_are_said_again(check, outbox, database):
    configs = many_outboxes(outbox, 2)
    database.execute("DROP INDEX t0_id_idx, t1_id_idx")
    assert len(paste(database, check(*configs))) == 2


def test_connections_are_added_up(check, outbox, database):
    first, second = many_outboxes(outbox, 2, lanes=50)
    second["postgres"] = f"{database.url}?application_name=other"
    assert re.search(
        "PROBLEM +each relay takes 102 of the 97 that max_connections",
        check(first, second, max_connections=200, status=1),
    )
    assert re.search(
        "warning +each relay takes 51 .* a second one would not fit", check(first, max_connections=200)
    )

    database.execute(f"ALTER ROLE {database.role} CONNECTION LIMIT 4")
    report = check(outbox.config(lanes=3), http={"listen": f"{HOST}:{reserve_port()}"}, status=1)
    assert f"takes 5 of the 4 that the CONNECTION LIMIT of role {database.role}" in report


def test_replication_slots_are_added_up(check, outbox, database):
    configs = many_outboxes(outbox, 11, source="wal", pending=None, sent=None, dead=None)
    allow_replication(database, *(config["table"] for config in configs))
    assert re.search("PROBLEM +each relay takes 11 of the 10 that max_wal_senders", check(*configs, status=1))


def test_ties_an_old_backlog_and_a_missing_id_are_warnings(check, outbox, database):
    database.execute("""
        CREATE TABLE log (key text, payload text, at timestamptz);
        INSERT INTO log SELECT unnest(ARRAY['a', 'a', 'b']), '', now() - interval '30 days 2 hours'""")
    config = {"table": "log", "order_by": "at", "pending": "true", "sent": "delete", "key": "key"}
    report = check({**config, "topic": outbox.topic})
    assert re.search("warning .*3 rows; the oldest by at is 30 days old", report)
    assert re.search("warning +1 pending row tied", report)
    assert re.search("warning .*no id header", report)
    paste(database, report)
    assert "none can tie" in check({**config, "topic": outbox.topic, "order_by": "outbox_seq"})


def test_ids_that_collide_are_a_warning(check, outbox):
    outbox.add_series(range(4), keys=1)
    assert "ids collide: 3 rows" in check(outbox.config(event_id="key"))
    halves = [
        outbox.config(name=name, pending=f"state = 'new' AND id % 2 = {n}") for n, name in enumerate("ab")
    ]
    assert "outbox a also sends numbers" in check(*halves)


@pytest.mark.parametrize("days", [1, 30, 36500])
def test_cleanup_is_counted_and_needs_delete(check, outbox, database, days):
    database.execute(f"""
        ALTER TABLE {outbox.table} ADD sent_at timestamptz DEFAULT now() - interval '{days + 1} days';
        INSERT INTO {outbox.table} (state) VALUES ('sent'), ('sent'), ('new');
        REVOKE DELETE ON {outbox.table} FROM {database.role}""")
    config = outbox.config(cleanup={"column": "sent_at", "after": f"{days}d"})
    paste(database, check(config, status=1))
    report = check(config)
    assert "would delete 2 rows" in report
    assert "sent or not" in report
    database.execute(f"ALTER TABLE {outbox.table} ALTER sent_at DROP DEFAULT")
    assert "`sent` does not set" in check(config)


def test_two_outboxes_may_share_a_table_but_not_its_rows(check, outbox):
    first = outbox.config(name="first")
    assert "outbox first takes the same rows" in check(first, outbox.config(name="second"), status=1)
    check(first, outbox.config(name="second", pending="state = 'urgent'"))


def test_rows_must_not_go_to_the_dead_letter_topic(check, outbox):
    outbox.add("a", "1")
    report = check(outbox.config(dead_letter={"topic": outbox.topic}), status=1)
    assert "rows go to the dead-letter topic" in report
    assert "retention.ms" not in report


@pytest.mark.parametrize("table", ['sales."Events"', "sales.Events"])
def test_a_schema_without_usage_is_not_taken_for_a_missing_table(check, outbox, database, table):
    database.execute(f"""
        CREATE SCHEMA sales;
        CREATE TABLE sales."Events" (LIKE {outbox.table} INCLUDING ALL);
        REVOKE ALL ON SCHEMA sales FROM {database.role}""")
    paste(database, check(outbox.config(table=table), status=1))
    check(outbox.config(table=table))


def test_a_column_that_may_not_be_set_comes_with_its_grant(check, outbox, database):
    database.execute(f"""
        REVOKE UPDATE ON {outbox.table} FROM {database.role};
        GRANT UPDATE (state) ON {outbox.table} TO {database.role}""")
    (grant,) = re.findall("dead: permission denied.*\n.*(GRANT .*)", check(outbox.config(), status=1))
    database.execute(grant.replace("COLUMN", "error"))
    check(outbox.config())


def test_the_schemas_outbox_needs_the_right_to_run_the_timers(check, relays, database):
    def apply(*options):
        printing = relays.command("migrate", "--print", *options)
        assert printing.wait() == 0
        database.execute(printing.output)

    config = {"table": "outboxd.outbox"}
    assert "run: outboxd migrate" in check(config, status=1)
    apply("--grant", database.role)
    (options,) = re.findall("outboxd migrate --print (.*)", check(config, status=1))
    apply(*options.split())
    check(config)


def test_a_missing_topic_is_found_beyond_the_first_batch_and_not_created(check, outbox, broker):
    missing = unique("missing")
    outbox.add_series(range(3))
    outbox.add("k", "late", topic=missing)
    assert f"--create --topic {missing}\n" in check(outbox.config(batch_size=2), status=1)
    assert not broker.has_topic(missing)


def test_no_topic_is_created_by_a_broker_that_creates_them_on_use(check, outbox):
    server = Kafka({"auto.create.topics.enable": "true"})
    with running(server):
        config = outbox.config(topic="orders", topic_from=None, delivery="exactly_once")
        report = check(config, kafka={"brokers": server.address})
        assert "the broker will create it" in report
        Broker(server.address).create_topic("later")  # Creations are carried out in order.
        with closing(KafkaAdminClient(bootstrap_servers=server.address)) as client:
            assert client.list_topics() == ["later"]


def allow_only(broker, kind, name, *operations, pattern="LITERAL"):
    """With any ACL on a resource, what is not allowed is denied."""
    resource = admin.ResourcePattern(admin.ResourceType[kind], name, admin.ACLResourcePatternType[pattern])
    acls = [
        admin.ACL("User:*", "*", admin.ACLOperation[each], admin.ACLPermissionType.ALLOW, resource)
        for each in operations
    ]
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as client:
        client.create_acls(acls)
        wait_until(lambda: client.describe_acls(acls[-1])[0], "the ACLs to apply")


def test_the_documented_least_privileges_are_enough(check, relays, outbox, database, broker):
    outbox.add("k", "good")
    outbox.add("k", "bad", headers="no JSON")
    database.execute(f"""
        REVOKE ALL ON {outbox.table} FROM {database.role};
        GRANT SELECT, UPDATE (state, error) ON {outbox.table} TO {database.role}""")
    markers = broker.create_topic(f"outboxd.markers.{outbox.table}", settings={"cleanup.policy": "compact"})
    allow_only(broker, "TOPIC", outbox.topic, "WRITE")
    allow_only(broker, "TOPIC", broker.create_topic(outbox.dead_letter_topic), "WRITE")
    allow_only(broker, "TOPIC", markers, "READ", "WRITE")
    allow_only(broker, "TRANSACTIONAL_ID", f"outboxd.{outbox.table}.", "WRITE", pattern="PREFIXED")
    config = outbox.config(delivery="exactly_once")
    assert check(config).count("its limits could not be read") == 3
    relays.drain(config)
    assert (outbox.payloads("sent"), outbox.payloads("dead")) == (["good"], ["bad"])


def test_the_settings_of_topics_are_held_against_what_they_must_take(check, outbox, broker):
    strict = {"max.message.bytes": 1000, "cleanup.policy": "compact,delete", "retention.ms": 3_600_000}
    topic = broker.create_topic(settings=strict)
    outbox.add(None, incompressible(2000), topic=topic)
    expiring = broker.create_topic(settings={"retention.ms": 60_000})
    config = outbox.config(
        timestamp="now() - interval '1 day'",
        dead_letter={"topic": expiring},
        delivery="exactly_once",
        marker_topic=outbox.topic,
    )
    report = check(config, status=1)
    for finding in [
        "up to 1000 bytes, and keeps them for 1 hour",
        "will refuse a pending record",
        "refuses records without a key",
        "may delete pending records on arrival",
        "lets letters expire",
        "lets markers expire",
    ]:
        assert finding in report


def test_a_pooler_is_fine_except_for_what_needs_a_session(check, outbox, database):
    pooler = PgBouncer(database.url)
    with running(pooler):
        assert "behind a pooler" in check(outbox.config(), postgres=pooler.url)
        assert 'has "pooled: false"' in check(outbox.config(pooled=False), postgres=pooler.url)
        for feature in [{"listen": "wake"}, {"delivery": "exactly_once"}]:
            report = check(outbox.config(**feature), status=1, postgres=pooler.url)
            assert "needs a direct connection" in report


def wal_config(outbox, **wal):
    names = {"slot": outbox.table, "publication": "events"}
    return outbox.config(source="wal", pending=None, sent=None, dead=None, wal={**names, **wal})


def test_the_log_needs_an_attribute_a_publication_and_a_backfill(check, outbox, database):
    outbox.add_series(range(3))
    report = check(wal_config(outbox), status=1)
    assert "lacks the REPLICATION attribute" in report
    assert "`wal.backfill` is needed" in report
    paste(database, report)

    report = check(wal_config(outbox, backfill="id > 1"), status=1)
    assert "run --create-slot" in report
    assert "would send 2 rows" in report
    assert database.column("SELECT 1 FROM pg_replication_slots WHERE slot_name = %s", outbox.table) == []

    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.table)
    assert re.search(r"retains \d+ \w+ of WAL", check(wal_config(outbox)))
    assert "does not" in check(wal_config(outbox, publication="another"), status=1)


def test_a_publication_of_more_than_inserts_breaks_a_keyless_table(check, outbox, database):
    database.execute(f"ALTER ROLE {database.role} REPLICATION; CREATE PUBLICATION events")
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.table)
    paste(database, check(wal_config(outbox), status=1))
    assert "has more than inserts" in check(wal_config(outbox))
    database.execute(f"ALTER TABLE {outbox.table} DROP CONSTRAINT {outbox.table}_pkey")
    paste(database, check(wal_config(outbox), status=1))
    database.execute(f"DELETE FROM {outbox.table}")
    assert "has the inserts" in check(wal_config(outbox))


def test_an_invalidated_slot_and_a_low_wal_level_are_problems(check, own_postgres, outbox, database):
    database.execute(f"ALTER ROLE {database.role} REPLICATION; CREATE PUBLICATION events FOR ALL TABLES")
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.table)
    invalidate_slots(database)
    report = check(wal_config(outbox), status=1)
    assert "is invalidated" in report
    paste(database, report)

    own_postgres.stop()
    own_postgres.settings["wal_level"] = "replica"
    own_postgres.start()
    assert "wal_level is replica" in check(wal_config(outbox), status=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"pending": "true", "sent": "delete", "order_by": "at"},
        {"pending": "NOT done", "sent": "done = true", "order_by": "at"},
        {"pending": "done IS NULL OR NOT done", "sent": "done = true", "ordering": "none"},
    ],
)
def test_a_large_table_with_no_index_at_all_gets_one_that_serves(check, outbox, database, settings):
    database.execute(f"""
        CREATE TABLE bare AS SELECT '' AS payload, to_timestamp(n) AS at, n < {LARGE} AS done
        FROM generate_series(1, {LARGE}) AS n""")
    config = {"table": "bare", "topic": outbox.topic, **settings}
    paste(database, check(config, status=1))
    assert "a claim reads few rows" in check(config)


@pytest.mark.usefixtures("own_postgres")
def test_a_partitioned_table_must_be_logged_and_published_through_its_root(check, outbox, database):
    database.execute(f"""
        ALTER ROLE {database.role} REPLICATION;
        CREATE TABLE parted (LIKE {outbox.table} INCLUDING ALL) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE UNLOGGED TABLE "Odd" PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE PUBLICATION events FOR TABLE parted WITH (publish = 'insert')""")
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.table)
    config = {**wal_config(outbox), "table": "parted"}
    report = check(config, status=1)
    assert 'public."Odd" is unlogged' in report
    assert "under its partitions' names" in report
    paste(database, report)
    assert "0 problems, 0 warnings" in check(config)


@pytest.mark.usefixtures("own_postgres")
def test_what_a_publication_or_a_slot_lacks_is_named(check, outbox, database):
    database.execute(f"""
        ALTER ROLE {database.role} REPLICATION;
        CREATE PUBLICATION events FOR TABLE {outbox.table} WITH (publish = 'truncate')""")
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.table)

    def assert_mended(finding):
        report = check(wal_config(outbox), status=1)
        assert finding in report
        paste(database, report)
        assert "has the inserts" in check(wal_config(outbox))

    assert_mended("leaves out inserts")
    if database.value("SELECT current_setting('server_version_num')::int") >= 150000:
        database.execute(f"ALTER PUBLICATION events SET TABLE {outbox.table} (id, key)")
        assert_mended("has only some columns")

    database.execute("SELECT pg_create_physical_replication_slot('s' || n) FROM generate_series(2, 10) n")
    assert "is not a pgoutput slot" in check(wal_config(outbox, slot="s2"), status=1)
    assert "no room for the slot" in check(wal_config(outbox, slot="another"), status=1)


def test_a_trigger_that_skips_the_mark_is_a_problem(check, outbox, database):
    outbox.add("k", "p")
    database.execute(f"""
        CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER skip BEFORE UPDATE ON {outbox.table} FOR EACH ROW EXECUTE FUNCTION skip()""")
    assert "sent: a trigger or rule skips it" in check(outbox.config(), status=1)


def test_an_order_that_consumers_cannot_rely_on_is_a_warning(check, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} ADD uid uuid")
    assert re.search("warning .*no key, so they keep no order", check(outbox.config(key=None)))
    assert "0 warnings" in check(outbox.config(key=None, ordering="none"))
    assert re.search("warning .*a uuid, which may be random", check(outbox.config(order_by="uid")))


def test_cleanup_of_a_large_table_gets_its_index(check, outbox, database):
    database.execute(f"""
        ALTER TABLE {outbox.table} ADD sent_at timestamptz;
        INSERT INTO {outbox.table} (state, sent_at) SELECT 'sent', now() FROM generate_series(1, {LARGE});
        ANALYZE {outbox.table}""")
    config = outbox.config(
        sent="state = 'sent', sent_at = now()", cleanup={"column": "sent_at", "after": "1d"}
    )
    report = check(config)
    assert "`cleanup` has no index" in report
    paste(database, report)
    assert "0 warnings" in check(config)


def test_a_topic_with_fewer_replicas_than_it_demands_is_a_warning(check, outbox, broker):
    topic = broker.create_topic(settings={"min.insync.replicas": 2})
    assert "--add-config min.insync.replicas=1" in check(outbox.config(topic=topic, topic_from=None))
