"""No value that SQL fails on gets further than a dead letter. The server speaks German, and quotes »so«."""

import json
import os
import subprocess

import pytest

from harness import wait_until
from harness.collector import SAMPLED, collecting
from harness.inbox import Inbox
from harness.letters import join_letters
from harness.monitor import Monitor, Supervisor
from harness.shim import build_library
from harness.wal import WalOutbox, drop_slots
from services import Postgres, running
from services.postgres import BINDIR_VARIABLE

CANARY = "canary4111"
FUNCTIONS = """
    CREATE FUNCTION raising(value text, code text) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN RAISE '%', value USING ERRCODE = code, HINT = value, DETAIL = value; END $$;
    CREATE FUNCTION noisy(value text) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN RAISE WARNING '%', value; ASSERT false, value; END $$;
    CREATE FUNCTION building(value text) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN EXECUTE 'SELECT ' || value; RETURN 1; END $$"""
FAILURES = {
    "payload::int": "22P02",
    "payload::json": "22P02",
    "payload::date": "22007",
    "now() AT TIME ZONE payload": "22023",
    "payload::regclass": "42P01",
    "payload::regtype": "42704",
    "(payload || ' ' || payload)::regtype": "42601",
    "to_tsquery(payload || ' & &')": "42601",
    "current_setting(payload)": "42704",
    "raising(payload, 'P0001')": "P0001",
    "raising(payload, '23505')": "23505",
    "raising(payload, '42501')": "42501",
    "raising(payload, '40001')": "40001",
    "noisy(payload)": "P0004",
    "building(payload)": "42703",
}


@pytest.fixture(scope="module", autouse=True)
def own_postgres():
    server = Postgres({"lc_messages": "de_DE.UTF-8"})
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", server.directory / "de_DE.UTF-8"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCPATH", str(server.directory))
        started = running(server)
    with started:
        yield server


class Watched:
    """A relay with every outlet open."""

    def __init__(self, relays, collector, directory):
        self._relays, self._collector, self._directory = relays, collector, directory
        self.monitor, self.supervisor = Monitor(), Supervisor()

    def start(self, *outboxes, journal=False, **top_level):
        env = {"NOTIFY_SOCKET": self.supervisor.env["NOTIFY_SOCKET"]}
        if journal:
            log = self._directory / f"relay-{len(self._relays.started) + 1}.log"
            log.touch()
            env["JOURNAL_STREAM"] = f"{log.stat().st_dev}:{log.stat().st_ino}"
            env["LD_PRELOAD"] = str(build_library("journal", self._directory))
        outlets = {"http": self.monitor.config, "tracing": self._collector.config, "log": {"level": "debug"}}
        self.relay = self._relays.start(*outboxes, env=env, **outlets, **top_level)
        self.monitor.wait_for_code("/healthz", 200)

    def wait_for(self, *texts):
        wait_until(lambda: all(text in self.monitor.request("/status")[1] for text in texts), f"{texts}")

    def assert_kept_quiet(self, said_instead="SQLSTATE"):
        paths = ["/", "/status", "/history", "/metrics", "/readyz"]
        said = {path: self.monitor.request(path)[1] for path in paths}
        self.relay.stop()
        said["systemd"] = str(self.supervisor.read_until("STOPPING"))
        said["spans"] = str(self._collector.requests)
        said["log"] = self.relay.log
        assert said_instead in said["log"]
        assert [outlet for outlet, text in said.items() if CANARY in text] == []


@pytest.fixture
def watched(relays, database, tmp_path):
    database.execute(FUNCTIONS)
    with collecting() as collector:
        watched = Watched(relays, collector, tmp_path)
        yield watched
        watched.supervisor.close()
    drop_slots(database)


def add_canary(outbox):
    outbox.add("k", CANARY, headers=json.dumps({"traceparent": SAMPLED}))


@pytest.mark.parametrize("journal", [False, True], ids=["stderr", "journal"])
def test_however_the_server_words_it(watched, outbox, database, journal):
    configs = []
    for number, sql in enumerate(FAILURES):
        database.execute(f"CREATE TABLE t{number} (id serial PRIMARY KEY, payload text)")
        database.execute(f"INSERT INTO t{number} VALUES (1, '{CANARY}')")
        pending = f"({sql})::text > ''"
        configs.append({"table": f"t{number}", "topic": outbox.topic, "pending": pending, "sent": "delete"})
    watched.start(*configs, journal=journal)
    watched.wait_for("SQLSTATE")
    for number, code in enumerate(FAILURES.values()):
        assert code in wait_until(
            lambda n=number: watched.monitor.wait_for(name=f"t{n}")["error"], "an error"
        )
    watched.assert_kept_quiet()
    assert watched.relay.logged("\nHINT=PostgreSQL's own words") == journal


def test_backlog_and_cleanup(watched, outbox, database, relays):
    add_canary(outbox)
    database.execute(f"ALTER TABLE {outbox.table} ADD sent_at timestamptz DEFAULT '2020-01-01'")
    database.execute(f"ALTER TABLE {outbox.table} ALTER sent_at DROP DEFAULT")
    config = outbox.config(pending="payload::int > 0", cleanup={"column": "sent_at", "after": "1s"})
    watched.start(config)
    watched.wait_for("measuring the backlog: invalid input syntax", "cleaning up: invalid input syntax")
    watched.assert_kept_quiet()
    for name in ["check", "status"]:
        command = relays.command(name, "-c", relays.write_config(config))
        assert command.wait() == 1
        assert "22P02" in command.output
        assert CANARY not in command.output + command.log


@pytest.mark.parametrize("key", ["sent", "dead"])
def test_settling(watched, outbox, key):
    outbox.add("k", CANARY, topic=outbox.topic if key == "sent" else None)
    watched.start(outbox.config(**{key: "state = raising(payload, 'P0001')"}))
    watched.wait_for(f"it is in Kafka, but `{key}` failed", "raising(text,text)")
    watched.assert_kept_quiet()


def test_dead_letter_and_its_row_have_the_servers_own_words(watched, outbox, database):
    add_canary(outbox)
    watched.start(outbox.config(headers={"n": "payload::int"}))
    watched.wait_for("computing header n: invalid input syntax (SQLSTATE 22P02)")
    outbox.wait_for("dead", 1)
    watched.assert_kept_quiet()
    (letter,) = outbox.letters()
    assert letter.notes["error"] == database.value(f"SELECT error FROM {outbox.table}")
    # Builds other than Debian's may have no translations.
    assert (CANARY if BINDIR_VARIABLE in os.environ else f"»{CANARY}«") in letter.notes["error"]


@pytest.mark.parametrize(
    "keys",
    [
        {"headers_from": "payload"},
        {"headers_from": "'{' || payload"},
        {"headers_from": "json_build_array(payload)"},
        {"partition": "payload::int"},
        {"timestamp": "payload::timestamptz"},
        {"key": "payload::int"},
        {"topic_from": "payload::uuid"},
        {"payload": "payload::jsonb"},
    ],
    ids=str,
)
def test_each_part_of_a_record(watched, outbox, keys):
    add_canary(outbox)
    watched.start(outbox.config(**keys), journal=True)
    watched.monitor.wait_for(dead_letters=1)
    watched.assert_kept_quiet(said_instead="became dead letter")


def test_timers(watched, schema):
    schema.execute("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '%', NEW; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON outboxd.outbox FOR EACH ROW EXECUTE FUNCTION refuse()""")
    schema.value(
        "SELECT outboxd.emit('t', 'k', to_jsonb(%s::text), deliver_at => now() + interval '200 ms')", CANARY
    )
    watched.start({"table": "outboxd.outbox"})
    watched.wait_for("refuse()")
    watched.assert_kept_quiet()


def test_backfill(watched, database, broker):
    outbox = WalOutbox(database, broker)
    add_canary(outbox)
    watched.start(outbox.config(wal={"backfill": "payload::int > 0"}))
    watched.wait_for("22P02")
    watched.assert_kept_quiet()


def test_row_from_the_log(watched, database, broker):
    outbox = WalOutbox(database, broker)
    watched.start(outbox.config(headers={"n": "raising(payload, 'P0001')"}))
    outbox.wait_until_streaming()
    add_canary(outbox)
    watched.monitor.wait_for(dead_letters=1)
    watched.assert_kept_quiet()
    assert CANARY in outbox.letters()[0].notes["error"]


def test_handler(watched, database, broker, relays):
    inbox = Inbox(database, broker, relays)
    inbox.install()
    database.execute("""
        CREATE FUNCTION failing(m outboxd.message) RETURNS int LANGUAGE sql
        AS $$ SELECT raising(convert_from(m.payload, 'UTF8'), convert_from(m.key, 'UTF8')) $$""")
    inbox.produce(*({"key": code, "value": CANARY.encode(), "partition": 0} for code in [b"P0001", b"40P01"]))
    watched.start(outboxes=None, inboxes=[inbox.config(handler="failing")])
    watched.wait_for("became dead letter", "40P01")
    watched.assert_kept_quiet()
    (letter,) = join_letters(broker.records(inbox.dead_letter_topic))
    assert letter.notes["error"] == CANARY


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"pending": "stat = 'new'"}, "stat"),
        ({"key": "lowr(key)"}, "lowr(text)"),
        ({"pending": "id > 'ten'"}, "ten"),
        ({"sent": "status = 'sent'"}, "status"),
        ({"key": "lacking()"}, "no_such_table"),
    ],
    ids=str,
)
def test_mistake_in_the_configs_own_sql_is_named(relays, outbox, database, keys, named):
    database.execute("""
        CREATE FUNCTION lacking() RETURNS text LANGUAGE plpgsql
        AS $$ BEGIN RETURN (SELECT 'x' FROM no_such_table); END $$""")
    outbox.add("k", "x")
    relay = relays.start(outbox.config(**keys))
    wait_until(lambda: named in relay.log, f"{named} in the log")
    assert not relay.logged("SQLSTATE")
