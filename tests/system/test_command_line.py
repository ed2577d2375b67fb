"""Commands, options and exit statuses."""

import re
from urllib.parse import urlsplit

import pytest

from harness import Outbox, unique
from services.ports import HOST, reserve_port


def test_help_goes_to_stdout(relays):
    relay = relays.command("--help")
    assert relay.wait() == 0
    assert re.search(r"\brun\b", relay.output)
    assert relay.log == ""


def test_version_goes_to_stdout(relays):
    relay = relays.command("--version")
    assert relay.wait() == 0
    assert re.match(r"outboxd \d+\.\d+\.\d+", relay.output)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "a command is needed"),
        ("rum", 'no command "rum"; did you mean "run"'),
        ("daemonize", 'no command "daemonize"\n'),
        ("run --onse", "--onse"),
        ("run -c", "requires an argument"),
        ("run extra", 'does not take "extra"'),
        ("run --once --timeout soon", "takes a duration"),
        ("run --outbox a --outbox b", "--outbox can be given only once"),
        ("-c a run -c b", "--config can be given only once"),
    ],
)
def test_wrong_usage_exits_2_and_points_to_the_help(relays, arguments, complaint):
    relay = relays.command(*arguments.split())
    assert relay.wait() == 2
    assert complaint in relay.log
    assert relay.log.endswith('--help"\n')
    assert relay.output == ""


def test_missing_config_exits_78(relays, tmp_path):
    relay = relays.command("run", "-c", tmp_path / "absent.yaml")
    assert relay.wait() == 78
    assert relay.logged("absent.yaml")


def test_mistyped_key_exits_78_with_its_place_and_the_nearest_name(relays, outbox):
    path = relays.write_config(outbox.config(batch_sise=5))
    line = path.read_text().splitlines().index("  batch_sise: 5") + 1
    relay = relays.command("run", "-c", path)
    assert relay.wait() == 78
    assert relay.log.startswith(f"{path}:{line}:3:")
    assert relay.logged("batch_size")


@pytest.mark.parametrize("setting", [{"acks": "1"}, {"enable.idempotence": "false"}], ids=str)
def test_kafka_property_that_breaks_a_promise_exits_78(relays, outbox, broker, setting):
    relay = relays.start(outbox.config(), kafka={"brokers": broker.address, "properties": setting})
    assert relay.wait() == 78
    assert relay.logged(next(iter(setting)))


def test_config_saved_on_windows_works(relays, outbox):
    outbox.add("a", "1")
    path = relays.write_config(outbox.config())
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert relays.command("run", "--once", "-c", path).wait() == 0
    assert outbox.delivered() == ["1"]


def test_servers_can_come_from_the_environment(relays, outbox, database, broker):
    outbox.add("a", "1")
    path = relays.write_config(outbox.config(), postgres=None, kafka={"brokers": "${BROKERS}"})
    env = {
        "BROKERS": broker.address,
        "PGHOST": HOST,
        "PGPORT": str(urlsplit(database.url).port),
        "PGUSER": database.role,
        "PGDATABASE": database.name,
    }
    assert relays.command("run", "--once", "-c", path, env=env).wait() == 0
    assert outbox.delivered() == ["1"]


def test_once_exits_0_on_an_empty_table(relays, outbox):
    relay = relays.drain(outbox.config())
    assert relay.output == ""
    assert outbox.records() == []


def test_once_exits_1_at_its_timeout_saying_what_is_left(relays, outbox):
    missing = unique("missing")
    outbox.add("a", "stuck", topic=missing)
    relay = relays.start(outbox.config(), options=["--once", "--timeout", "3s"])
    assert relay.wait() == 1
    assert relay.logged(missing)
    assert outbox.payloads("new") == ["stuck"]


def test_once_does_not_take_a_locked_row_for_an_empty_table(relays, outbox, database):
    outbox.add("a", "locked")
    with database.connect() as other:
        other.execute(f"SELECT FROM {outbox.table} FOR UPDATE")
        assert relays.start(outbox.config(), options=["--once", "--timeout", "2s"]).wait() == 1


def test_once_exits_1_without_a_database_and_keeps_the_password_secret(relays, outbox):
    url = f"postgresql://relay:hunter2@{HOST}:{reserve_port()}/shop"
    relay = relays.start(outbox.config(), options=["--once", "--timeout", "1s"], postgres=url)
    assert relay.wait() == 1
    assert relay.logged("refused")
    assert "hunter2" not in relay.log


def test_outbox_option_narrows_the_run(relays, outbox, database, broker):
    other = Outbox(database, broker)
    outbox.add("a", "chosen")
    other.add("a", "left")
    options = ["--once", "--outbox", outbox.table]
    assert relays.start(outbox.config(), other.config(), options=options).wait() == 0
    assert outbox.delivered() == ["chosen"]
    assert other.payloads("new") == ["left"]


def test_migrate_grants_to_every_role_that_is_named(relays, database):
    superuser = database.url.replace(f"//{database.role}@", "//postgres@")
    roles = ["pg_monitor", "pg_signal_backend"]
    config = relays.write_config({"table": "outboxd.outbox"}, postgres=superuser)
    assert relays.command("migrate", "-c", config, *(f"--grant={role}" for role in roles)).wait() == 0
    for role in roles:
        assert database.value("SELECT has_schema_privilege(%s, 'outboxd', 'USAGE')", role)
