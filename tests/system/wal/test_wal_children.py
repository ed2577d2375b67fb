"""Whose rows are those of a table that has been dropped or detached since they were written."""

import json

import pytest

from harness import wait_until

PUBLICATIONS = {"own": "TABLE {}", "shared": "ALL TABLES"}


@pytest.fixture
def publish(outbox):
    def create(tables):
        outbox.database.execute(f"CREATE PUBLICATION {outbox.publication} FOR {tables.format(outbox.table)}")
        outbox.database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.slot)

    return create


@pytest.mark.parametrize("tables", PUBLICATIONS.values(), ids=PUBLICATIONS)
@pytest.mark.parametrize("fate", ["DROP TABLE child", "ALTER TABLE child NO INHERIT {}"])
def test_rows_of_a_former_child_arrive(relays, outbox, publish, tables, fate):
    outbox.database.execute(f"CREATE TABLE child (own int) INHERITS ({outbox.table})")
    publish(tables)
    outbox.database.execute("INSERT INTO child (id, key, payload) VALUES (9, 'k', 'child')")
    outbox.add("k", "parent")
    outbox.database.execute(fate.format(outbox.table))
    outbox.database.execute(f"ALTER TABLE {outbox.table} ADD later int, DROP error")
    relays.drain(outbox.config())
    assert outbox.delivered() == ["child", "parent"]


def test_rows_of_a_former_child_arrive_after_analyze_has_forgotten_it(relays, outbox, publish):
    database = outbox.database
    database.execute(f"CREATE TABLE child () INHERITS ({outbox.table})")
    publish("TABLE {}")
    database.execute("INSERT INTO child (id, payload) VALUES (9, 'child')")
    database.execute(f"DROP TABLE child; ANALYZE {outbox.table}")
    wait_until(
        lambda: database.value(f"SELECT pg_stat_get_analyze_count('{outbox.table}'::regclass)"), "the count"
    )
    relays.drain(outbox.config())
    assert outbox.delivered() == ["child"]


@pytest.mark.parametrize("has_child", [False, True])
def test_tables_that_cannot_have_been_children_are_passed_over(relays, outbox, publish, has_child):
    database = outbox.database
    if has_child:
        database.execute(f"CREATE TABLE child () INHERITS ({outbox.table})")
    publish("ALL TABLES")
    outbox.add("k", "ours")
    database.execute(f"CREATE TABLE copy AS TABLE {outbox.table}")
    database.execute(f"CREATE TABLE unlike AS SELECT topic, key, payload FROM {outbox.table}")
    database.execute("DROP TABLE unlike" if has_child else "DROP TABLE unlike, copy")
    relays.drain(outbox.config())
    assert (outbox.delivered(), outbox.letters()) == (["ours"], [])


def test_row_that_may_be_of_another_parent_becomes_a_letter(relays, outbox, publish):
    outbox.database.execute(f"""
        CREATE TABLE child () INHERITS ({outbox.table});
        CREATE TABLE twin (LIKE {outbox.table} INCLUDING DEFAULTS);
        CREATE TABLE nephew () INHERITS (twin)""")
    publish("ALL TABLES")
    outbox.database.execute("INSERT INTO nephew (id, payload) VALUES (9, 'whose?')")
    outbox.database.execute("DROP TABLE nephew")
    relays.drain(outbox.config())
    (letter,) = outbox.letters()
    assert (outbox.delivered(), json.loads(letter.value)["payload"]) == ([], "whose?")
    assert "public.nephew" in letter.notes["error"]


def test_check_finds_a_child_that_the_publication_lacks(relays, outbox):
    relays.drain(outbox.config())
    outbox.database.execute(f"CREATE TABLE child () INHERITS ({outbox.table})")
    check = relays.command("check", "-c", relays.write_config(outbox.config()))
    assert check.wait() == 1
    assert "leaves out the table child" in check.output
