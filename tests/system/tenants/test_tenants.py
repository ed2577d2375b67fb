"""`tables` finds tenants at run time, and one that is in trouble stops only itself."""

import re

import pytest

from harness import unique, wait_until
from harness.monitor import Monitor
from services import PgBouncer, running

ODD = "tenant_o'x\". $table\\; --"


def test_names_stay_text_and_ids_do_not_collide(tenants, relays, database):
    tenants.create("tenant_a", ODD, "other")
    for schema in ("tenant_a", ODD, "other"):
        tenants.add(schema)
    headers = {"tenant": "$schema", "fixed": {"text": "$table of $schema"}, "sql": "$schema || '$table'"}
    relays.drain(tenants.config(headers=headers, pending="sent_at IS NULL AND $table = 'outbox'"))
    found = {
        record.headers["tenant"].decode(): record.headers for record in tenants.broker.records(tenants.topic)
    }
    assert found.keys() == {"tenant_a", ODD}
    assert found["tenant_a"]["id"] == b"tenant_a.outbox:1"
    assert found[ODD]["id"].decode() == database.value("SELECT format('%%I.outbox:1', %s::text)", ODD)
    assert (found[ODD]["fixed"].decode(), found[ODD]["sql"].decode()) == (f"outbox of {ODD}", f"{ODD}$table")


def test_a_topic_for_each_tenant_and_a_list_of_patterns(tenants, relays, broker):
    prefix = unique("orders")
    schemas = ["tenant_a", "Shop_b", "tenant_no topic"]
    tenants.create(*schemas)
    topics = [broker.create_topic(f"{prefix}.{schema}") for schema in schemas[:2]]
    for schema in schemas:
        tenants.add(schema)
    relay = relays.start(
        tenants.config(tables=["TENANT_*.outbox", '"Shop_*".out*'], topic=f"{prefix}.$schema")
    )
    for topic in topics:
        broker.wait_for_records(topic, 1)
    relay.wait_for_log("tenant_no topic.*gives no legal topic")


def test_tenants_come_and_go_quietly(tenants, relays, database):
    monitor = Monitor()
    relay = relays.start(tenants.config(), http=monitor.config)
    monitor.wait_for_code("/readyz", 200)
    tenants.create("tenant_a", "tenant_b")
    tenants.add("tenant_a")
    tenants.add("tenant_b")
    tenants.expect({"tenant_a": ["1"], "tenant_b": ["1"]})

    database.execute("DROP SCHEMA tenant_a CASCADE; ALTER SCHEMA tenant_b RENAME TO tenant_c")
    tenants.create("tenant_a")
    tenants.add("tenant_a", ["anew"])
    tenants.add("tenant_c", ["renamed"])
    tenants.expect({"tenant_a": ["1", "anew"], "tenant_b": ["1"], "tenant_c": ["renamed"]})
    wait_until(lambda: monitor.wait_for(published=4)["tenants"]["count"] == 2, "the old ones to go")
    assert not relay.logged(" error ")
    sources = [
        record.source
        for record in tenants.broker.records(tenants.topic)
        if record.headers["tenant"] == b"tenant_a"
    ]
    assert sources[0] != sources[1]


@pytest.mark.parametrize("right", ["USAGE ON SCHEMA tenant_0", "SELECT ON tenant_0.outbox"])
def test_a_tenant_that_may_not_be_read_blames_no_key(tenants, relays, database, right):
    tenants.create_many(1)
    database.execute(f"REVOKE {right} FROM {database.role}")
    relay = relays.start(tenants.config())
    relay.wait_for_log(r"tenant_0.outbox: stopped, and will try again: permission denied .*\n.*GRANT")


def test_a_tenant_that_is_broken_or_locked_stops_only_itself(tenants, relays, database):
    schemas = tenants.create_many(12)
    database.execute("ALTER TABLE tenant_0.outbox DROP sent_at")
    monitor = Monitor()
    relay = relays.start(tenants.config(), http=monitor.config, max_connections=3)
    relay.wait_for_log("/tenant_0.outbox: stopped.*sent_at")
    with database.connect() as migration:
        migration.execute("LOCK " + ", ".join(f"{schema}.outbox" for schema in schemas[1:10]))
        relay.wait_for_log(f"/tenant_9.outbox: waiting for a lock .* process {migration.info.backend_pid}")
        tenants.add("tenant_11")
        tenants.expect({"tenant_11": ["1"]})
        wait_until(
            lambda: monitor.wait_for(state="stopped")["tenants"]["in_trouble"] == 10, "all to be named"
        )
        worst = {each["name"]: each["state"] for each in monitor.wait_for()["tenants"]["worst"]}
        assert (worst["tenant_0.outbox"], worst["tenant_1.outbox"]) == ("stopped", "stalled")
        assert not re.search(r"tenant_\d", monitor.request("/metrics")[1])
        migration.execute("INSERT INTO tenant_1.outbox (payload) VALUES ('1')")
    database.execute("ALTER TABLE tenant_0.outbox ADD sent_at timestamptz")
    tenants.add("tenant_0")
    tenants.expect({schema: ["1"] for schema in ("tenant_0", "tenant_1", "tenant_11")})
    monitor.wait_for_code("/readyz", 200)


def test_a_failed_discovery_keeps_the_tenants(tenants, relays, database):
    tenants.create("tenant_a")
    monitor = Monitor()
    relay = relays.start(tenants.config(), http=monitor.config)
    tenants.add("tenant_a")
    tenants.expect({"tenant_a": ["1"]})
    database.execute("REVOKE SELECT ON pg_inherits FROM PUBLIC")
    relay.wait_for_log("looking for the tables")
    tenants.add("tenant_a", ["2"])
    tenants.expect({"tenant_a": ["1", "2"]})
    assert monitor.wait_for(state="outage")["tenants"]["count"] == 1


def test_a_backlog_does_not_starve_the_rest(tenants, relays, database):
    tenants.create("tenant_big", "tenant_small")
    database.execute("INSERT INTO tenant_big.outbox (payload) SELECT n FROM generate_series(1, 20000) n")
    tenants.add("tenant_small")
    relays.drain(tenants.config(batch_size=100), max_connections=2)
    order = [record.headers["tenant"] for record in tenants.broker.records(tenants.topic)]
    assert (len(order), order.index(b"tenant_small") < 1000) == (20001, True)


def test_the_backlog_is_summed_while_kafka_is_away(tenants, relays, kafka_proxy):
    tenants.create_many(3)
    tenants.add("tenant_1", range(5))
    tenants.add("tenant_2", range(7))
    monitor = Monitor()
    kafka_proxy.silence()
    relays.start(tenants.config(), http=monitor.config, kafka={"brokers": kafka_proxy.address})
    worst = monitor.wait_for(state="outage", backlog=12, backlog_estimated=False)["tenants"]["worst"]
    assert [(each["name"], each["backlog"]) for each in worst[:2]] == [
        ("tenant_2.outbox", 7),
        ("tenant_1.outbox", 5),
    ]


def test_relays_spread_the_tenants_and_take_them_back(tenants, relays):
    schemas = tenants.create_many(30)
    monitors = [Monitor(), Monitor()]
    first, _ = (relays.start(tenants.config(), http=monitor.config) for monitor in monitors)

    def owned(monitor):
        found = re.search(r"outboxd_tenants_owned\S+ (\d+)", monitor.request("/metrics")[1])
        return int(found[1]) if found else 0

    wait_until(
        lambda: sum(shares := [owned(each) for each in monitors]) == 30 and all(shares), "a share each"
    )
    for schema in schemas:
        tenants.add(schema)
    tenants.expect({schema: ["1"] for schema in schemas})

    # Not exactly its share: a turn that was queued before the second relay came is still taken.
    def published():
        return [monitor.wait_for()["published"] for monitor in monitors]

    wait_until(lambda: sum(published()) == 30, "every event to be counted")
    assert all(published())
    first.stop()
    for schema in schemas:
        tenants.add(schema, ["2"])
    tenants.expect({schema: ["1", "2"] for schema in schemas})


def test_order_holds_beside_a_relay_that_lists_the_tables(tenants, relays):
    """As while 0.1 is being replaced: their locks differ."""
    schemas = tenants.create_many(3)
    listed = [
        tenants.config(
            tables=None, table=f"{schema}.outbox", name=unique(schema), headers={"tenant": {"text": schema}}
        )
        for schema in schemas
    ]
    relays.start(*({**config, "batch_size": 7} for config in listed)).wait_for_log("relaying")
    relays.start(tenants.config(batch_size=7)).wait_for_log("relaying")
    for schema in schemas:
        tenants.add(schema, range(1500))
    tenants.expect({schema: [str(n) for n in range(1500)] for schema in schemas})


def test_two_outboxes_on_one_tenant_are_refused(tenants, relays):
    tenants.create("tenant_a")
    tenants.add("tenant_a")
    listed = tenants.config(tables=None, table="tenant_a.outbox", name=unique("listed"), headers=None)
    check = relays.command("check", "-c", relays.write_config(tenants.config(), listed))
    assert (check.wait(), "same rows" in check.output) == (1, True), check.output


def test_cleanup_and_a_pooler(tenants, relays, database):
    schemas = tenants.create_many(3)
    for schema in schemas:
        tenants.add(schema)
    pooler = PgBouncer(database.url)
    with running(pooler):
        config = tenants.config(cleanup={"column": "sent_at", "after": "1s"})
        relay = relays.start(config, postgres=database.url_at(pooler.address))
        tenants.expect({schema: ["1"] for schema in schemas})
        tenants.add("tenant_2", ["2"])
        left = " UNION ALL ".join(f"SELECT 1 FROM {schema}.outbox" for schema in schemas)
        wait_until(lambda: not database.column(left), "the rows to be cleaned up")
        relay.stop()
    assert tenants.delivered()["tenant_2"] == ["1", "2"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"table": "outbox"}, "cannot be used together with table"),
        ({"tables": "outbox"}, "a schema and a table"),
        ({"delivery": "exactly_once"}, "needs a connection for each table"),
        ({"source": "wal"}, "needs a connection for each table"),
    ],
)
def test_what_cannot_work_is_refused(tenants, relays, keys, message):
    check = relays.command("check", "--offline", "-c", relays.write_config(tenants.config(**keys)))
    assert (check.wait(), message in check.log) == (78, True), check.log
