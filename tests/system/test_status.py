"""`outboxd status`, with and without a daemon."""

import json
import re
import signal

import pytest

from harness import wait_until
from harness.wal import invalidate_slots
from services import PgBouncer, running
from services.ports import HOST, reserve_port


@pytest.fixture
def status(relays):
    def run(*outboxes, options=(), exit_status=0, env=None, **top_level):
        command = relays.command(
            "status", "-c", relays.write_config(*outboxes, **top_level), *options, env=env
        )
        assert command.wait() == exit_status, command.log
        return command

    return run


def report(status, config, **keywords):
    (outbox,) = json.loads(status(config, options=["--json"], **keywords).output)["outboxes"]
    return outbox


def test_backlog_and_age_need_no_daemon(status, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} ADD created_at timestamptz DEFAULT now()")
    outbox.add_series(range(5))
    database.execute(f"UPDATE {outbox.table} SET created_at = now() - interval '150 minutes' WHERE id = 2")
    database.execute(f"UPDATE {outbox.table} SET state = 'sent' WHERE id = 1")
    http = {"listen": f"{HOST}:{reserve_port()}"}
    found = report(status, outbox.config(), http=http)
    assert (found["backlog"], found["owners"], found["daemon"]) == (4, [], None)
    assert 9000 <= found["oldest_pending_age_seconds"] < 9600

    command = status(outbox.config(name="orders"), http=http)
    assert re.fullmatch(
        r"OUTBOX  DAEMON  BACKLOG  OLDEST  HELD  OWNER\norders  -             4  2h 3\dm     -  none\n",
        command.output,
    )
    assert command.logged(f"what is held is unknown: http://{http['listen']}/status")


@pytest.mark.parametrize("lanes", [1, 3])
def test_owner_of_each_lane_is_named(status, relays, outbox, database, lanes):
    config = outbox.config(lanes=lanes)
    relay = relays.start(config)
    wait_until(lambda: len(report(status, config)["owners"]) == lanes, "an owner for each lane")
    owners = report(status, config)["owners"]
    holders = database.execute("""
        SELECT DISTINCT pid, application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND datname = current_database()""").fetchall()
    assert {(owner["pid"], owner["application"]) for owner in owners} == set(holders)
    assert all(f"(backend {pid})" in status(config).output for pid, _ in holders)
    assert report(status, outbox.config(name="another"))["owners"] == []
    relay.stop()
    wait_until(lambda: report(status, config)["owners"] == [], "the locks to be released")


def test_held_row_comes_from_the_daemon_whatever_the_proxy_setting(status, relays, outbox):
    outbox.add("k\x1b[2J", "bad", headers="broken")
    config = outbox.config(dead_letter={"max_per_minute": 0})
    http = {"listen": f"{HOST}:{reserve_port()}"}
    env = {"http_proxy": f"http://{HOST}:{reserve_port()}", "no_proxy": "", "NO_PROXY": ""}
    relays.start(config, http=http)
    wait_until(lambda: (report(status, config, http=http, env=env)["daemon"] or {}).get("held"), "a held row")
    output = status(config, http=http).output
    assert re.search(rf"^{outbox.table} +relaying +1 +\S+ +1 +outboxd ", output, re.MULTILINE)
    assert re.search(
        rf"^1 +{outbox.topic} +k\\x1b\[2J +\d+ +headers_from gives no JSON", output, re.MULTILINE
    )


def test_held_row_names_whose_lock_it_waits_for(status, relays, outbox, database):
    outbox.add("a", "locked")
    http = {"listen": f"{HOST}:{reserve_port()}"}
    with database.connect() as other:
        other.execute(f"SELECT FROM {outbox.table} FOR UPDATE")
        relays.start(outbox.config(), http=http)
        whose = f"process {other.info.backend_pid} "
        wait_until(
            lambda: whose in status(outbox.config(), http=http).output, "the lock's holder to be named"
        )


def test_daemon_in_trouble_is_a_problem_found(relays, outbox):
    http = {"listen": f"{HOST}:{reserve_port()}"}
    relays.start(outbox.config(sent="stat = 'sent'"), http=http).wait_for_log('"stat"')

    def complaint():
        command = relays.command("status", "-c", relays.write_config(outbox.config(), http=http))
        return command.wait() == 1 and command.output

    assert re.search(r'(?s)stopped.*"stat"', wait_until(complaint, "status to fail"))


def test_one_broken_outbox_does_not_hide_the_others(status, outbox):
    outbox.add_series(range(2))
    command = status(outbox.config(table="missing"), outbox.config(), options=["--json"], exit_status=1)
    broken, sound = json.loads(command.output)["outboxes"]
    assert (broken["backlog"], broken["owners"], "missing" in broken["error"]) == (None, None, True)
    assert (sound["backlog"], sound["error"]) == (2, None)


def test_there_is_no_owner_to_name_behind_a_pooler(status, outbox, database):
    outbox.add_series(range(2))
    pooler = PgBouncer(database.url)
    with running(pooler):
        found = report(status, outbox.config(), postgres=pooler.url)
        assert (found["sharing"], found["backlog"]) == ("pooled", 2)
        assert status(outbox.config(), postgres=pooler.url).output.endswith("  relays take turns\n")


def test_there_is_no_owner_to_name_without_ordering(status, outbox):
    outbox.add_series(range(2))
    found = report(status, outbox.config(ordering="none"))
    assert (found["sharing"], found["backlog"]) == ("unordered", 2)
    assert status(outbox.config(ordering="none")).output.endswith("  relays share the rows\n")


def wal_config(outbox):
    wal = {"slot": outbox.table, "publication": "events"}
    return outbox.config(source="wal", pending=None, sent=None, dead=None, wal=wal)


def test_a_missing_slot_is_a_problem_once_its_publication_exists(status, outbox, database):
    assert report(status, wal_config(outbox))["error"] is None
    database.execute("CREATE PUBLICATION events")
    found = report(status, wal_config(outbox), exit_status=1)
    assert found["slot"]["state"] == "missing"
    assert "events may be lost" in found["error"]


@pytest.mark.usefixtures("own_postgres")
def test_a_lost_slot_is_a_problem(status, outbox, database):
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", outbox.table)
    invalidate_slots(database)
    output = status(wal_config(outbox), exit_status=1).output
    assert f'slot "{outbox.table}" is lost' in output
    assert "outboxd check" in output


def test_refused_reload_is_shown(status, relays, outbox):
    http = {"listen": f"{HOST}:{reserve_port()}"}
    path = relays.write_config(outbox.config(), http=http)
    relay = relays.command("run", "-c", path)
    relay.wait_for_log("relaying")
    path.write_text(path.read_text() + "bogus: 1\n")
    relay.send(signal.SIGHUP)
    wait_until(lambda: "bogus" in status(outbox.config(), http=http).output, "the refusal to show")
