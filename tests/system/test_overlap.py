"""Two outboxes on one table: each gets every row that it selects, or neither sends that row."""

import pytest

from harness import wait_until

SAME_ROWS = "takes the same rows"
OWN_COLUMN = {"pending": "error IS NULL", "sent": "error = ''", "dead": None}


@pytest.fixture
def pair(outbox, broker):
    def configs(first, second):
        return [
            outbox.config(**{"name": "first", **first}),
            outbox.config(**{"name": "second", "topic": broker.create_topic(), "topic_from": None, **second}),
        ]

    return configs


@pytest.fixture
def check(relays):
    def run(configs, status):
        command = relays.command("check", "-c", relays.write_config(*configs))
        assert command.wait() == status, command.output + command.log
        return command.output

    return run


def wait_until_both_stop(relay):
    relay.wait_for_log(f"outbox first {SAME_ROWS}")
    relay.wait_for_log(f"outbox second {SAME_ROWS}")


def test_check_sees_through_spellings_before_there_is_a_row(outbox, database, pair, check, postgres_proxy):
    database.execute(f"ALTER TABLE {outbox.table} ADD due timestamptz, ADD local timestamp")
    for first, second in [
        ({}, {"table": f'public."{outbox.table}"', "pending": f"'new'={outbox.table}.STATE"}),
        ({}, {"table": outbox.table.upper(), "pending": "NOT state NOT IN ('new')"}),
        ({}, {"postgres": database.url_at(postgres_proxy.address)}),
        ({}, {"pending": "state = 'new' AND key LIKE 'a%'"}),
        ({}, {"pending": True, "sent": "delete", "dead": None}),
        (
            {"pending": "state = 'new' AND due < now()"},
            {"pending": "CURRENT_TIMESTAMP > due AND state = 'new'"},
        ),
        ({"pending": "state = 'new' AND local < now()"}, {"pending": "local < NOW() AND state = 'new'"}),
    ]:
        report = check(pair(first, second), status=1)
        assert SAME_ROWS in report, second
        assert "two topics" in report


@pytest.mark.parametrize("when", ["before", "later"])
@pytest.mark.parametrize(
    "second",
    [
        {"pending": "lower(state) ~ '^n'"},
        {**OWN_COLUMN, "sent": "delete"},
        {"pending": "error IS NULL", "sent": "(error, state) = ('', 'sent')"},
    ],
    ids=["unprovable", "deleted", "list"],
)
def test_row_that_both_select_is_sent_by_neither(relays, outbox, broker, pair, check, second, when):
    configs = pair({}, second)
    if when == "before":
        outbox.add_series(range(20))
    relay = relays.start(*configs)
    if when == "later":
        relay.wait_for_log("first: relaying")
        relay.wait_for_log("second: relaying")
        outbox.add_series(range(20))
    wait_until_both_stop(relay)
    assert SAME_ROWS in check(configs, status=1)
    assert (outbox.count("new"), outbox.records(), broker.records(configs[1]["topic"])) == (20, [], [])


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [
        ({}, OWN_COLUMN, (10, 10)),
        (
            {"pending": "flags & 1 = 0", "sent": "flags = flags | 1", "dead": None},
            {"pending": "flags & 2 = 0", "sent": "flags = greatest(flags | 2, 0), error = ','", "dead": None},
            (10, 10),
        ),
        ({"pending": "state = 'new' AND key ~ '0'"}, {"pending": "state = 'new' AND key ~ '1'"}, (5, 5)),
        ({"pending": "state = 'new' AND key IS NULL"}, {"pending": "state = 'new' AND key = 'k1'"}, (0, 5)),
    ],
    ids=["own columns", "own bits", "shared out", "null"],
)
def test_outboxes_that_leave_each_other_alone_run(relays, outbox, broker, pair, check, first, second, counts):
    outbox.database.execute(f"ALTER TABLE {outbox.table} ADD flags int DEFAULT 0")
    outbox.add_series(range(10), keys=2)
    configs = pair(first, second)
    check(configs, status=0)
    relays.drain(*configs)
    assert (len(outbox.records()), len(broker.records(configs[1]["topic"]))) == counts


def test_namesakes_and_broken_neighbours_are_no_rivals(relays, outbox, database, new_database, pair):
    elsewhere = new_database()
    columns = "topic text, key text, payload text, headers text, state text, error text"
    table = f"{outbox.table} (id serial PRIMARY KEY, {columns})"
    elsewhere.execute(f"CREATE TABLE {table}")
    database.execute(f"CREATE SCHEMA other; CREATE TABLE other.{table}")
    outbox.add_series(range(3))
    relays.start(
        *pair({}, {"pending": "nonsense"}),
        outbox.config(name="database", postgres=elsewhere.url),
        outbox.config(name="schema", table=f"other.{outbox.table}"),
        outbox.config(
            name="path", postgres=f"{database.url}?options=-csearch_path%3Dother", pending="state = ''"
        ),
    )
    outbox.assert_arrived_in_order(3)


@pytest.mark.parametrize("table", ["itself", "child"])
def test_reload_notices_a_rival_come_and_go(relays, outbox, database, pair, table):
    database.execute(f"CREATE TABLE child (PRIMARY KEY (id)) INHERITS ({outbox.table})")
    configs = pair({}, {"table": "child" if table == "child" else outbox.table, "pending": "state ~ 'new'"})
    relay = relays.start(configs[0])
    relay.wait_for_log("first: relaying")
    relays.reload(*configs)
    relay.wait_for_log("second: (relaying|stopped)")
    database.execute("INSERT INTO child (id, payload) VALUES (1, 'contested')")
    wait_until_both_stop(relay)
    relays.reload(configs[0])
    outbox.wait_until_drained()
    assert outbox.delivered() == ["contested"]


def test_cleanup_leaves_a_row_that_another_outbox_has_yet_to_send(relays, outbox, database, pair):
    database.execute(f"""
        ALTER TABLE {outbox.table} ADD sent_at timestamptz;
        INSERT INTO {outbox.table} (payload, state, sent_at, error)
        VALUES ('owed', 'sent', '2020-01-01', NULL), ('done', 'sent', '2020-01-01', '')""")
    configs = pair({"cleanup": {"column": "sent_at", "after": "1h"}}, OWN_COLUMN)
    relays.start(*configs, options=["--outbox", "first"])
    wait_until(lambda: outbox.count("sent") < 2, "the cleanup")
    assert outbox.payloads("sent") == ["owed"]


def test_cleanup_learns_of_an_outbox_that_a_reload_adds(relays, outbox, database, pair):
    database.execute(f"""
        ALTER TABLE {outbox.table} ADD sent_at timestamptz;
        CREATE TABLE child (PRIMARY KEY (id)) INHERITS ({outbox.table})""")
    cleanup = {"cleanup": {"column": "sent_at", "after": "1s"}}
    first, second = pair(cleanup, {**OWN_COLUMN, "table": "child", "paused": True})
    relays.start(first).wait_for_log("first: relaying")
    relays.reload(first, second)
    database.execute("""
        INSERT INTO child (id, payload, state, sent_at, error)
        VALUES (1, 'owed', 'sent', '2020-01-01', NULL), (2, 'done', 'sent', '2020-01-01', '')""")
    wait_until(lambda: outbox.count("sent") < 2, "the cleanup")
    assert outbox.payloads("sent") == ["owed"]


def test_a_reload_leaves_an_outbox_of_another_table_alone(relays, outbox, database, pair):
    database.execute(f"CREATE TABLE other (LIKE {outbox.table} INCLUDING ALL)")
    first, second = pair({}, {"table": "other"})
    relay = relays.start(first)
    relay.wait_for_log("first: relaying")
    relays.reload(first, second)
    relays.reload(first)
    assert relay.logged("stopping second")
    assert not relay.logged("stopping first")
