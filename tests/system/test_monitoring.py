"""The alert rules and the dashboard, against a real Prometheus that scrapes a relay."""

import json
import math
import re
import subprocess
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from harness import Outbox, wait_until
from harness.inbox import Inbox
from services import Server, running
from services.ports import HOST, reserve_port

MONITORING = Path(__file__).parents[2] / "monitoring"
# What Grafana would put in.
VARIABLES = {"$job": "relays", "$outbox": ".*", "$__rate_interval": "1m", "$__range": "1h"}


class Prometheus(Server):
    def __init__(self, target):
        super().__init__()
        self._address = f"{HOST}:{reserve_port()}"
        self._target = target

    def _prepare(self):
        config = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [{"job_name": "relays", "static_configs": [{"targets": [self._target]}]}],
        }
        (self.directory / "config.yaml").write_text(yaml.safe_dump(config))

    def _command(self):
        files = ["--config.file=config.yaml", "--storage.tsdb.path=data"]
        return ["prometheus", *files, f"--web.listen-address={self._address}"]

    def _is_ready(self):
        try:
            self.query("1")
        except (URLError, ConnectionError):
            return False
        return True

    def query(self, expression):
        with urlopen(f"http://{self._address}/api/v1/query?{urlencode({'query': expression})}") as response:
            return json.load(response)["data"]["result"]

    def wait_for(self, expression):
        def numbers():
            return [each for each in self.query(expression) if not math.isnan(float(each["value"][1]))]

        return wait_until(numbers, expression)


def dashboard_queries():
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(f'{selector} and on ({label}) {{{label}!="", job="relays"}}')
    return [re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query) for query in queries]


def test_the_alerts_fire_when_they_should():
    subprocess.run(["promtool", "test", "rules", MONITORING / "alerts.test.yaml"], check=True)


def test_the_dashboard_and_the_alerts_find_what_a_relay_reports(relays, outbox, database, broker):
    streamed = Outbox(database, broker)
    database.execute(f"ALTER ROLE {database.role} REPLICATION")
    database.execute(
        f"CREATE PUBLICATION outboxd_{streamed.table} FOR TABLE {streamed.table} WITH (publish = 'insert')"
    )
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", f"outboxd_{streamed.table}")
    inbox = Inbox(database, broker, relays)
    inbox.install()
    database.execute("""SELECT outboxd.saga_define('trip', '[{"name": "only", "topic": "nowhere"}]')""")
    address = f"{HOST}:{reserve_port()}"
    relays.start(
        outbox.config(dead_letter={"max_per_minute": 1}),
        streamed.config(source="wal", pending=None, sent=None, dead=None),
        inboxes=[inbox.config()],
        http={"listen": address},
    )
    prometheus = Prometheus(address)
    with running(prometheus):
        prometheus.wait_for("outboxd_owner == 1")
        prometheus.wait_for("outboxd_sagas_finished_total == 0")
        database.execute("""
            SELECT outboxd.saga_start('trip', id, '{}') FROM unnest('{completes, runs}'::text[]) id;
            SELECT outboxd.saga_reply(command_id, true) FROM outboxd.sagas WHERE saga_id = 'completes'""")
        outbox.add_series(range(10))
        for key in ("dead", "held"):
            outbox.add(key, "bad", headers="not JSON")

        for query in dashboard_queries():
            prometheus.wait_for(query)
        for metric in set(re.findall(r"outboxd_\w+", (MONITORING / "alerts.yaml").read_text())):
            prometheus.wait_for(
                " or ".join(f'{metric}{{{label}!=""}}' for label in ("outbox", "inbox", "database"))
            )
        prometheus.wait_for(f'ALERTS{{alertname="OutboxdDeadLetters", outbox="{outbox.table}"}}')
        prometheus.wait_for(f'ALERTS{{alertname="OutboxdKeyHeld", outbox="{outbox.table}"}}')
