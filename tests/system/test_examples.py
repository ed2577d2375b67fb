"""A new user's path for each layout in conf/examples: init, its edits, check, peek, run."""

from pathlib import Path

import pytest
import yaml

from harness import unique

EXAMPLES = Path(__file__).parents[2] / "conf" / "examples"
CASES = yaml.safe_load(Path(__file__).with_name("examples.yaml").read_text())
BLANK = "<FILL IN>"


def succeed(relays, *arguments):
    command = relays.command(*arguments)
    assert command.wait() == 0, command.output + command.log
    return command.output


def edit(draft, case):
    assert draft.count(BLANK) == len(case["blanks"])
    for answer in case["blanks"]:
        draft = draft.replace(BLANK, answer, 1)
    return draft.replace("# key: ", "key: ", 1) if case.get("key") else draft


def as_text(record):
    def text(value):
        return None if value is None else value.decode()

    return [text(record.key), text(record.value), {name: text(v) for name, v in record.headers.items()}]


def test_every_example_has_a_case():
    assert {path.stem for path in EXAMPLES.iterdir()} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_edited_draft_is_the_example_and_delivers(relays, database, broker, name):
    case = CASES[name]
    database.execute(case["setup"])
    (outbox,) = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())["outboxes"]
    succeed(relays, "check", "--offline", "-c", EXAMPLES / f"{name}.yaml")
    draft = succeed(relays, "init", "--postgres", database.url, "--brokers", broker.address)
    assert yaml.safe_load(edit(draft, case))["outboxes"] == [outbox]

    # The servers are shared, so topics and slots need names of their own.
    prefix = unique("example") + "."
    outbox["topic_prefix"] = prefix + outbox.get("topic_prefix", "")
    topic = broker.create_topic(prefix + case.get("topic", "orders"))
    if "cursor" in outbox:
        outbox["cursor"]["topic"] = unique("cursor")
    if "streamed" in case:
        outbox["wal"]["slot"] = database.name
        database.execute(f"ALTER ROLE {database.role} REPLICATION")
        database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", database.name)
        database.execute(case["streamed"])
    config = relays.write_config(outbox)

    report = succeed(relays, "check", "-c", config)
    if "streamed" not in case:
        assert f"would send {len(case['records'])} row" in report
        assert succeed(relays, "peek", "--json", "-c", config).count(topic) == len(case["records"])
    succeed(relays, "run", "--once", "-c", config)
    assert [as_text(record) for record in broker.records(topic)] == case["records"]
    if "streamed" not in case:
        assert "would send 0 rows" in succeed(relays, "check", "-c", config)
