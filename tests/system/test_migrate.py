"""`outboxd migrate`, and the privileges that it leaves."""

from collections.abc import Callable
from contextlib import closing

import psycopg
import pytest

from harness import Database, Relays, wait_until
from harness.schema import OUTBOX, SQL, Schema

FILES = sorted(path.stem for path in (SQL / "migrations").glob("*.sql"))
LATEST = len(FILES)


def allow_schemas(database: Database) -> None:
    database.execute(f"GRANT CREATE ON DATABASE {database.name} TO {database.role}")


def migrate(relays: Relays, *arguments: str, **top_level: object) -> str:
    command = relays.command("migrate", "-c", relays.write_config(OUTBOX, **top_level), *arguments)
    assert command.wait() == 0, command.log
    return command.output


def printed(relays: Relays, *arguments: str) -> str:
    command = relays.command("migrate", "--print", *arguments)
    assert command.wait() == 0, command.log
    return command.output


def test_it_installs_each_file_once_in_each_database(
    database: Database, new_database: Callable[..., Database], relays: Relays
) -> None:
    other = new_database("LATIN1")
    allow_schemas(database)
    allow_schemas(other)
    config = relays.write_config(
        OUTBOX, {**OUTBOX, "name": "b", "postgres": other.url}, {**OUTBOX, "name": "c"}
    )
    for outcome in ["installed", "already at"]:
        command = relays.command("migrate", "-c", config)
        assert command.wait() == 0, command.log
        assert command.output.splitlines() == [
            f"{d.name}: {outcome} version {LATEST}" for d in (database, other)
        ]
    assert other.column("SELECT name FROM outboxd.migrations ORDER BY version") == FILES
    assert [int(name[:3]) for name in FILES] == list(range(1, LATEST + 1))


def test_concurrent_migrations_install_once(database: Database, relays: Relays) -> None:
    allow_schemas(database)
    with database.connect() as gate:
        gate.execute(printed(relays))
        commands = [relays.command("migrate", "-c", relays.write_config(OUTBOX)) for _ in range(3)]
        waiting = "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND wait_event = 'advisory'"
        wait_until(lambda: database.value(waiting, database.role) == 3, "all to wait")
        gate.rollback()
    assert [command.wait() for command in commands] == [0, 0, 0]
    assert sorted(command.output.split()[1] for command in commands) == ["already", "already", "installed"]


def test_it_upgrades_an_older_schema_and_refuses_a_newer_one(database: Database, relays: Relays) -> None:
    allow_schemas(database)
    sql = printed(relays)
    with psycopg.connect(database.url) as owner:
        owner.execute(sql[: sql.index("IF installed < 3 THEN")] + "END $outboxd$")
        owner.execute("SELECT outboxd.emit('orders', 'k', '1')")
    assert f"upgraded from version 2 to {LATEST}" in migrate(relays)
    assert database.column("SELECT key FROM outboxd.outbox") == ["k"]

    database.execute("INSERT INTO outboxd.migrations VALUES (999, 'future')")
    command = relays.command("migrate", "-c", relays.write_config(OUTBOX))
    assert command.wait() == 1
    assert command.logged(f"at version 999, newer than the {LATEST}")
    with pytest.raises(psycopg.Error, match="at version 999, newer"):
        database.execute(sql)


def test_the_upgrade_allows_for_earlier_refusals_and_replays(database: Database, relays: Relays) -> None:
    allow_schemas(database)
    sql = printed(relays)
    with psycopg.connect(database.url) as owner:
        owner.execute(sql[: sql.index("IF installed < 14 THEN")] + "END $outboxd$")
        owner.execute("""
            SELECT outboxd.saga_define('s', '[{"name": "pay", "topic": "t", "pivot": true}]');
            SELECT outboxd.saga_start('s', 'refused'), outboxd.saga_start('s', 'replayed');
            CREATE TEMP TABLE letters AS SELECT key, payload FROM outboxd.outbox;
            UPDATE outboxd.outbox SET dead_reason = 'too large';
            SELECT outboxd.run_timers(), outboxd.saga_resolve('refused', false)""")
        owner.commit()
        migrate(relays)
        may_replay = "SELECT outboxd.saga_may_replay(payload) FROM letters WHERE key = 'refused'"
        assert owner.execute(may_replay).fetchall() == [(False,)]
    assert not database.value("SELECT outboxd.saga_resolve('replayed', false)")


def test_the_printed_sql_holds_each_file_and_can_be_repeated(database: Database, relays: Relays) -> None:
    sql = printed(relays, "--grant", database.role)
    for name in FILES:
        assert (SQL / "migrations" / f"{name}.sql").read_text() in sql
    with database.connect() as tool:
        tool.execute("SET search_path = mine, public")
        tool.execute(sql)
        tool.execute(sql)
        assert tool.execute("SHOW search_path").fetchall() == [("mine, public",)]
    with psycopg.connect(database.url) as application:
        application.execute("SELECT outboxd.emit('orders', 'k', '1')")
    odd = "it's \\ odd"
    with pytest.raises(psycopg.Error) as caught:
        database.execute(printed(relays, "--grant", odd))
    assert caught.value.diag.message_primary == f'there is no role "{odd}"'


def test_without_the_privilege_it_gives_the_statement_that_helps(database: Database, relays: Relays) -> None:
    command = relays.command("migrate", "-c", relays.write_config(OUTBOX))
    assert command.wait() == 1
    database.execute(command.log.partition("owner run: ")[2])
    assert "installed" in migrate(relays)


def test_a_failed_grant_leaves_nothing_behind(database: Database, relays: Relays) -> None:
    allow_schemas(database)
    command = relays.command("migrate", "-c", relays.write_config(OUTBOX), "--grant", "public")
    assert command.wait() == 1
    assert command.logged('there is no role "public"')
    assert database.value("SELECT to_regnamespace('outboxd')") is None


def test_a_granted_role_runs_the_example_and_touches_no_table(database: Database, relays: Relays) -> None:
    superuser = database.url.replace(f"//{database.role}@", "//postgres@")
    database.execute(f"""
        ALTER DEFAULT PRIVILEGES REVOKE ALL ON SCHEMAS FROM {database.role};
        ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM {database.role}""")
    allow_schemas(database)
    migrate(relays, "--grant", database.role, postgres=superuser)

    with psycopg.connect(database.url, autocommit=True) as role:
        role.execute((SQL / "examples" / "booking" / "trips.sql").read_text())
        role.execute("SELECT trips.book('t', 7, 'LH400', 'Astoria', 100)")
        role.execute("SELECT outboxd.bump_version('trips.trips', 't', 1)")
        assert role.execute("SELECT step, stuck FROM outboxd.sagas").fetchall() == [("flight", False)]
        role.execute("TABLE outboxd.escrow_holds; TABLE outboxd.saga_timeline")
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'outboxd' AND tablename <> 'migrations'"
        for_relays = [
            "SELECT outboxd.run_timers()",
            "SELECT outboxd.saga_retry('t')",
            "SELECT outboxd.figures()",
        ]
        for sql in [*for_relays, *(f"TABLE outboxd.{table}" for table in database.column(tables))]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                role.execute(sql)

        migrate(relays, "--grant-relay", database.role, postgres=superuser)
        for sql in [*for_relays, "UPDATE outboxd.outbox SET dead_reason = 'x'"]:
            role.execute(sql)
        role.execute("SELECT outboxd.inbox_handle('replies', 'outboxd.saga_on_reply', '{}')")
    database.execute(f"DROP OWNED BY {database.role}")


def test_no_function_is_public_or_at_the_mercy_of_a_search_path(database: Database, relays: Relays) -> None:
    with closing(Schema(database, relays)):
        functions = "SELECT proname FROM pg_proc WHERE pronamespace = 'outboxd'::regnamespace AND "
        assert database.column(functions + "has_function_privilege('public', oid, 'EXECUTE')") == []
        # A body in standard SQL is bound when it is created.
        unfixed = (
            "prosqlbody IS NULL AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)"
        )
        assert set(database.column(functions + unfixed)) == {"bump_version", "inbox_handle", "inbox_handler"}
        assert database.column(functions + unfixed + " AND prosecdef") == []


def test_it_installs_in_a_database_that_only_an_inbox_uses(database: Database, relays: Relays) -> None:
    allow_schemas(database)
    inbox = {"name": "replies", "topics": ["replies"], "handler": "outboxd.saga_on_reply"}
    command = relays.command("migrate", "-c", relays.write_config(inboxes=[inbox], outboxes=None))
    assert command.wait() == 0, command.log
    assert "installed" in command.output
