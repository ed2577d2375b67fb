"""Creating, adopting and losing a slot, and the backfill."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Database, Outbox, unique, wait_until
from harness.wal import WalOutbox, allow_replication, drop_slots, invalidate_slots, server_setting
from services import Postgres, running


def slots(outbox):
    return outbox.database.column("SELECT slot_name::text FROM pg_replication_slots")


def publications(outbox):
    return outbox.database.column("SELECT pubname::text FROM pg_publication")


def create_slot(outbox, plugin="pgoutput"):
    outbox.database.execute("SELECT pg_create_logical_replication_slot(%s, %s)", outbox.slot, plugin)


def test_new_publication_lets_the_application_delete_without_a_key(relays, outbox):
    outbox.database.execute(f"ALTER TABLE {outbox.table} DROP id")
    relays.drain(outbox.config())
    outbox.add("k", "x")
    outbox.database.execute(f"DELETE FROM {outbox.table}")
    assert slots(outbox) == publications(outbox) == [outbox.slot]


def test_slot_and_publication_of_all_tables_are_adopted(relays, outbox):
    database = outbox.database
    database.execute('CREATE PUBLICATION "Their\'s" FOR ALL TABLES')
    outbox.add("k", "older than the slot")
    database.execute("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    outbox.add("k", "owed")
    database.execute(f"""
        CREATE SCHEMA other;
        CREATE TABLE other.{outbox.table} AS TABLE {outbox.table};
        UPDATE {outbox.table} SET payload = 'changed'; DELETE FROM {outbox.table}; TRUNCATE {outbox.table};
        CREATE TABLE child () INHERITS ({outbox.table});
        INSERT INTO child (id, payload) VALUES (9, 'inherited')""")
    relays.drain(outbox.config(wal={"slot": "theirs", "publication": "Their's", "backfill": True}))
    assert outbox.delivered() == ["owed", "inherited"]


def test_renamed_outbox_does_not_leave_its_events_in_the_old_slot(relays, outbox):
    relays.drain(outbox.config())
    outbox.add("k", "owed")
    renamed = outbox.config(name="orders", wal={"backfill": False})
    relay = relays.start(renamed)
    relay.wait_for_log(f'stopped.*slot "{outbox.slot}".*nothing reads it')
    relay.stop()
    assert slots(outbox) == [outbox.slot]
    for config, status in [(renamed, 1), (Outbox.config(outbox), 0)]:
        check = relays.command("check", "-c", relays.write_config(config))
        assert check.wait() == status, check.output
        assert "nothing reads it" in check.output

    relays.drain(outbox.config(name="orders", wal={"slot": outbox.slot, "publication": outbox.publication}))
    assert outbox.delivered() == ["owed"]


@pytest.mark.parametrize("same_config", [True, False])
def test_second_outbox_can_join_a_table(relays, outbox, same_config):
    relays.drain(outbox.config())
    others, options = ([outbox.config()], ["--outbox=second"]) if same_config else ([], ["--create-slot"])
    assert relays.start(outbox.config(name="second"), *others, options=["--once", *options]).wait() == 0
    assert sorted(slots(outbox)) == [outbox.slot, "outboxd_second"]


def test_table_with_rows_needs_a_word_on_the_backfill(relays, outbox):
    outbox.add_series(range(4))
    relay = relays.start(outbox.config())
    relay.wait_for_log("backfill.*needed")
    relay.stop()
    assert slots(outbox) == publications(outbox) == []
    relays.drain(outbox.config(wal={"backfill": "payload::int % 2 = 1 -- odd"}))
    relays.drain(outbox.config(wal={"backfill": True}))
    assert outbox.delivered() == ["1", "3"]


def test_backfill_meets_the_stream_with_no_gap_and_no_overlap(relays, outbox):
    outbox.add_series(range(2000))

    def write(relay):
        written = 2000
        while relay.is_running and not relay.logged("reading replication slot"):
            outbox.add_series([written])
            written += 1
        return written

    with ThreadPoolExecutor(1) as pool, outbox.database.connect() as old:
        old.execute("SELECT pg_current_xact_id()")
        relay = relays.start(outbox.config(wal={"backfill": True}, batch_size=100, claim_timeout="1s"))
        writer = pool.submit(write, relay)
        relay.wait_for_log("creating replication slot")
        outbox.database.wait_for_seconds(1.5, longest_transaction=60)
        old.commit()
    outbox.assert_arrived_in_order(writer.result())
    assert slots(outbox) == [outbox.slot]


def test_interrupted_backfill_is_done_again(relays, outbox):
    late = unique("late")
    outbox.add("k", "owed", topic=late)
    outbox.add("k", "sent")
    config = outbox.config(wal={"backfill": True})
    relay = relays.start(config)
    outbox.broker.wait_for_records(outbox.topic, 1)
    relay.kill()
    outbox.database.execute(f"""
        INSERT INTO {outbox.table} (topic, payload) VALUES ('{late}', 'fleeting');
        DELETE FROM {outbox.table} WHERE payload = 'fleeting'""")
    outbox.broker.create_topic(late)
    relays.drain(config)
    assert [record.value for record in outbox.broker.records(late)] == [b"owed", b"fleeting"]
    assert slots(outbox) == [outbox.slot]


def test_missing_slot_is_created_only_when_asked_and_only_once(relays, outbox):
    config = outbox.config(wal={"backfill": True})
    relays.drain(config)
    drop_slots(outbox.database)
    outbox.add("k", "unseen")
    relay = relays.start(config)
    relay.wait_for_log(r"is missing, so events may be lost[\s\S]*--create-slot")
    relay.stop()
    assert slots(outbox) == []

    relay = relays.start(config, options=["--create-slot"])
    outbox.wait_until_drained()
    assert outbox.delivered() == ["unseen"]
    with relay.frozen():
        outbox.database.execute("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
        drop_slots(outbox.database)
    relay.wait_for_log("is missing")
    assert slots(outbox) == []


def test_invalidated_slot_stops_the_outbox(relays, outbox):
    relays.drain(outbox.config())
    invalidate_slots(outbox.database)
    relays.start(outbox.config(), options=["--create-slot"]).wait_for_log("stopped.*has invalidated")
    assert outbox.slot_has("wal_status = 'lost'")


@pytest.mark.parametrize(
    ("publication", "complaint"),
    [
        (None, "publication .* does not"),
        ("", "leaves out the table"),
        ("FOR ALL TABLES WITH (publish = 'update')", "leaves out inserts"),
        ("FOR TABLE {} (id, key)", "has a column list"),
    ],
)
def test_publication_that_would_lose_events_is_refused(relays, outbox, publication, complaint):
    if "list" in complaint and int(outbox.database.value("SHOW server_version_num")) < 150000:
        pytest.skip("column lists came with PostgreSQL 15")
    if publication is not None:
        outbox.database.execute(f"CREATE PUBLICATION {outbox.publication} {publication.format(outbox.table)}")
    create_slot(outbox)
    relays.start(outbox.config()).wait_for_log(f"stopped.*{complaint}")


def test_table_leaving_the_publication_is_noticed(outbox, streaming):
    relay = streaming(claim_timeout="1s")
    outbox.database.execute(f"ALTER PUBLICATION {outbox.publication} DROP TABLE {outbox.table}")
    relay.wait_for_log("stopped.*leaves out the table")


def test_publication_that_is_younger_than_a_change_is_not_read_past_it(relays, outbox):
    database = outbox.database
    database.execute(f"ALTER ROLE {database.role} SET client_min_messages = error")
    database.execute(f"CREATE PUBLICATION older FOR TABLE {outbox.table}")
    create_slot(outbox)
    outbox.add("k", "owed")
    end = outbox.log_end()
    database.execute(f"CREATE PUBLICATION {outbox.publication} FOR TABLE {outbox.table}")
    relay = relays.start(outbox.config())
    wait_until(lambda: relay.logged("stopped") or outbox.has_confirmed(end), "the relay to meet the row")
    relay.stop()
    relays.drain(outbox.config(wal={"publication": "older"}))
    assert outbox.delivered() == ["owed"]
    assert relay.logged("when the publication did not exist")


def test_child_that_the_publication_lacks_is_noticed(outbox, streaming):
    relay = streaming(claim_timeout="1s")
    outbox.database.execute(f"CREATE TABLE child () INHERITS ({outbox.table})")
    outbox.database.execute("INSERT INTO child (id, payload) VALUES (1, 0)")
    relay.wait_for_log("stopped.*leaves out the table child")
    outbox.database.execute(re.search("hint: (ALTER.*)", relay.log)[1])
    outbox.database.execute(
        "WITH unsent AS (DELETE FROM ONLY child RETURNING *) "
        "INSERT INTO child SELECT * FROM unsent ORDER BY id"
    )
    outbox.database.execute("INSERT INTO child (id, payload) VALUES (2, 1)")
    outbox.assert_arrived_in_order(2)


@pytest.mark.parametrize("birth", ["CREATE TABLE child () INHERITS ({})", "ALTER TABLE child INHERIT {}"])
def test_child_that_the_log_shows_before_the_catalog_is_not_passed_over(outbox, streaming, birth):
    database = outbox.database
    if birth.startswith("ALTER"):
        database.execute(f"CREATE TABLE child (LIKE {outbox.table} INCLUDING DEFAULTS)")
    database.execute(f"CREATE PUBLICATION {outbox.publication} FOR ALL TABLES")
    create_slot(outbox)
    streaming()

    def waits_for(event):
        return database.column("SELECT 1 FROM pg_stat_activity WHERE wait_event = %s", event)

    with (
        database.connect() as writer,
        ThreadPoolExecutor(1) as pool,
        server_setting(database, "synchronous_standby_names", "absent"),
    ):
        database.execute("CHECKPOINT")  # Commits wait only once the checkpointer has seen the setting.
        writer.execute(f"{birth.format(outbox.table)}; INSERT INTO child (id, payload) VALUES (1, 0)")
        pool.submit(writer.commit)
        wait_until(lambda: waits_for("SyncRep"), "the commit to be in the log alone")
        end = outbox.log_end()
        wait_until(lambda: waits_for("relation") or outbox.has_confirmed(end), "the relay to meet it")
    outbox.assert_arrived_in_order(1)


@pytest.mark.parametrize(
    ("partition", "complaint"),
    [
        ("UNLOGGED TABLE unseen PARTITION OF parted DEFAULT", "unlogged"),
        ("FOREIGN TABLE unseen PARTITION OF parted DEFAULT SERVER nowhere", "foreign"),
    ],
)
def test_partition_outside_the_log_is_refused_before_anything_is_made(relays, outbox, partition, complaint):
    outbox.database.execute(f"""
        CREATE FOREIGN DATA WRAPPER nothing;
        CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
        CREATE TABLE parted (payload text) PARTITION BY LIST (payload);
        CREATE {partition}""")
    allow_replication(outbox.database, "parted")
    relay = relays.start({"table": "parted", "source": "wal", "topic": "unused", "wal": {"backfill": False}})
    relay.wait_for_log(f"stopped.*table unseen is {complaint}")
    assert slots(outbox) == publications(outbox) == []


def test_slot_of_another_kind_is_refused(relays, outbox):
    outbox.database.execute("SELECT pg_create_physical_replication_slot(%s)", outbox.slot)
    relays.start(outbox.config()).wait_for_log("not a pgoutput slot")


@pytest.mark.parametrize(
    ("revoke", "fix"),
    [
        ("ALTER ROLE {role} NOREPLICATION", "ALTER ROLE .* REPLICATION"),
        ("ALTER TABLE {table} OWNER TO postgres; GRANT SELECT ON {table} TO {role}", "CREATE PUBLICATION"),
    ],
)
def test_missing_privilege_is_named_and_leaves_nothing_behind(relays, outbox, revoke, fix):
    outbox.database.execute(revoke.format(role=outbox.database.role, table=outbox.table))
    relays.start(outbox.config()).wait_for_log(rf"stopped[\s\S]*{fix}")
    assert slots(outbox) == publications(outbox) == []


def test_low_wal_level_is_named(relays, broker):
    server = Postgres({"wal_level": "replica"})
    with running(server):
        outbox = WalOutbox(Database(server.url), broker)
        relay = relays.start(outbox.config(postgres=outbox.database.url))
        relay.wait_for_log("needs wal_level = logical, and it is replica")
        relay.stop()


def wait_until_it_blocks(database, session):
    sql = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
    wait_until(lambda: database.column(sql, session.info.backend_pid), "the relay to wait for the session")


def test_rewrite_that_hides_the_rows_from_the_snapshot_of_the_slot_loses_none(relays, outbox):
    database = outbox.database
    outbox.add_series(range(5))
    with database.connect() as first, database.connect() as second, database.connect() as migration:
        # A new slot waits for two generations of transactions, and not for a third.
        first.execute("SELECT pg_current_xact_id()")
        relays.start(outbox.config(wal={"backfill": True}))
        wait_until_it_blocks(database, first)
        second.execute("SELECT pg_current_xact_id()")
        first.commit()
        wait_until_it_blocks(database, second)
        migration.execute(f"ALTER TABLE {outbox.table} ALTER id TYPE int")
        second.commit()
        wait_until_it_blocks(database, migration)
    outbox.assert_arrived_in_order(5)


def test_rewrite_that_a_resumed_backfill_waits_for_loses_none(relays, outbox):
    database = outbox.database
    late = unique("late")
    outbox.add("k", "owed", topic=late)
    config = outbox.config(wal={"backfill": True})
    owner = relays.start(config)
    owner.wait_for_log("wait for their topic")
    relays.start(config).wait_for_log("standing by|stands by")
    with database.connect() as migration:
        migration.execute(f"ALTER TABLE {outbox.table} ALTER id TYPE int")
        owner.kill()
        wait_until_it_blocks(database, migration)
    outbox.broker.create_topic(late)
    outbox.wait_until_drained()
    assert [record.value for record in outbox.broker.records(late)] == [b"owed"]
