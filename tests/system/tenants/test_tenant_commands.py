"""Each command sums its tenants up, and can be pointed at one."""

import json

import pytest
import yaml

from harness.monitor import Monitor


@pytest.fixture
def outboxd(tenants, relays):
    def run(*arguments, status=0, **keys):
        command = relays.command(*arguments, "-c", relays.write_config(tenants.config(**keys)))
        assert command.wait() == status, command.output + command.log
        return command.output

    return run


def test_init_drafts_one_pattern(tenants, relays, database):
    tenants.create("tenant_11", "tenant_12", "tenant_13")

    def drafted():
        init = relays.command("init", "--postgres", database.url)
        assert init.wait() == 0, init.log
        return [outbox.get("tables") or outbox["table"] for outbox in yaml.safe_load(init.output)["outboxes"]]

    assert drafted() == ["tenant_*.outbox"]
    database.execute("CREATE SCHEMA tenant_other; CREATE TABLE tenant_other.outbox (payload text)")
    assert drafted() == [[f"tenant_1{n}.outbox" for n in (1, 2, 3)], "tenant_other.outbox"]


def test_check_says_each_finding_once(tenants, outboxd, database):
    for number, schema in enumerate(tenants.create_many(20)):
        tenants.add(schema, range(number))
    assert "tried 20 tenants; a run would send 190 rows" in outboxd("check")
    for number in range(8):
        database.execute(f"REVOKE UPDATE ON tenant_{number}.outbox FROM {database.role}")
    database.execute("ALTER TABLE tenant_19.outbox DROP sent_at")
    report = outboxd("check", status=1)
    assert (report.count("lacks UPDATE"), report.count("PROBLEM")) == (1, 2), report
    assert "tenant_4.outbox and 3 more\n" in report
    assert "in tenant_19.outbox\n" in report
    assert report.count("\n") < 30
    assert "tried 1 tenant;" in outboxd("check", "--outbox", "tenant_9")
    assert "no tenant" in outboxd("check", "--outbox", "tenant_99", status=1)


def test_status_and_peek(tenants, outboxd, database):
    tenants.create_many(4)
    tenants.add("tenant_1", range(2))
    tenants.add("tenant_3", range(3))
    (outbox,) = json.loads(outboxd("status", "--json"))["outboxes"]
    assert (outbox["backlog"], outbox["tenants"]["count"]) == (5, 4)
    assert [each["name"] for each in outbox["tenants"]["worst"]] == ["tenant_3.outbox", "tenant_1.outbox"]
    peeked = [json.loads(line)["tenant"] for line in outboxd("peek", "--json", "-n", "3").splitlines()]
    assert peeked == ["tenant_1.outbox", "tenant_1.outbox", "tenant_3.outbox"]
    assert outboxd("peek", "--json", "--outbox", f"{tenants.name}/tenant_3.outbox").count("\n") == 3

    database.execute("ALTER TABLE tenant_0.outbox DROP sent_at")
    assert "4 tenants, 2 with rows pending, 1 in trouble" in outboxd("status", status=1)


def test_run_and_dlq_can_name_one_tenant(tenants, outboxd):
    for schema in tenants.create_many(3):
        tenants.add(schema, ["1", "bad"])
    outboxd("run", "--once", "--outbox", "tenant_0", payload="payload::int")
    tenants.expect({"tenant_0": ["1"]})
    outboxd("run", "--once", payload="payload::int")
    letters = [json.loads(line)["tenant"] for line in outboxd("dlq", "list", "--json").splitlines()]
    assert sorted(letters) == [f"tenant_{n}.outbox" for n in range(3)]
    assert "1 replayed" in outboxd("dlq", "replay", "--all", "--outbox", "tenant_1")
    tenants.expect({"tenant_0": ["1"], "tenant_1": ["1", "bad"], "tenant_2": ["1"]})


def test_run_once_names_what_is_left(tenants, relays):
    for schema in tenants.create_many(2):
        tenants.add(schema, ["x" * 2000])
    relay = relays.start(tenants.config(max_event_bytes="1KiB"), options=["--once", "--timeout", "2s"])
    assert relay.wait() == 1
    assert relay.logged("2 rows are still pending")
    assert relay.logged("row tenant_1.outbox:1 is held")


def test_a_reload_keeps_the_tenants_going(tenants, relays):
    tenants.create("tenant_a")
    monitor = Monitor()
    relays.start(tenants.config(), http=monitor.config)
    tenants.add("tenant_a")
    monitor.wait_for(published=1)
    relays.reload(tenants.config(), http=monitor.config, log={"level": "debug"})
    monitor.wait_for(published=1)
    relays.reload(tenants.config(payload="payload || '!'"), http=monitor.config)
    tenants.add("tenant_a", ["2"])
    tenants.expect({"tenant_a": ["1", "2!"]})
