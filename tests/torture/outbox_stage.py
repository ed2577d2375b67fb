"""The stage with one outbox: its table, its writers, its topics and its config."""

import json
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from harness import Relay, wait_until
from harness.wal import allow_replication, drop_slots

from .modes import Mode
from .stage import CLAIM_SECONDS, Host, Servers, Stage
from .table import FALLIBLE_VALUE, Row, Table
from .topics import Topics
from .workload import Workload

BATCH_SIZE = 1000


class OutboxStage(Stage):
    """`feats` counts what a fault can only try to bring about, so that a report shows whether it did."""

    def __init__(
        self, servers: Servers, mode: Mode, env: Mapping[str, str], patience: float, *, is_fallible: bool
    ) -> None:
        database = servers.database
        # A lock that is never released must end the run, not hang it.
        database.execute(
            f"ALTER ROLE CURRENT_USER IN DATABASE {database.name} SET lock_timeout = '{patience}s'"
        )
        database.disconnect()
        self.mode = mode
        self.topics = Topics(servers.broker, database.name)
        self.table = Table(database, self.topics.main)
        self.workload = Workload(database)
        self.feats: Counter[str] = Counter()
        self._env = env
        self._config_paths: dict[str, Path] = {}
        self._config = {
            # Topics and slots are named across the whole server.
            "name": database.name,
            "table": "outbox",
            "topic_from": "topic",
            "key": "key",
            "payload": "payload",
            "partition": "partition",
            "batch_size": BATCH_SIZE,
            "claim_timeout": f"{CLAIM_SECONDS}s",
            # A good row that is blamed even once goes to the dead letters, where the checker finds it.
            "retry": {"attempts": 1, "initial": "10ms", "max": "200ms"},
            "dead_letter": {"max_per_minute": 1_000_000},
            **mode.settings,
        }
        self._config = {name: value for name, value in self._config.items() if value is not None}
        if is_fallible:
            self._config["headers"] = {"share": FALLIBLE_VALUE}
        if mode.has_slot:
            allow_replication(database, "outbox")
            # The first probe may be older than the slot.
            self._config["wal"] = {"slot": database.name, "backfill": True}
        self.spent_sql = mode.spent_sql
        if mode.has_cursor:
            self.spent_sql = "false"
            database.execute(f"REVOKE UPDATE, DELETE ON ALL TABLES IN SCHEMA public FROM {database.role}")
            config_file = str(servers.relays.write_config(self._config))
            self._show_cursor = [str(servers.relays.binary), "cursor", "show", "--json", "-c", config_file]
        super().__init__(servers, [database], mode.owners_sql, self._start_relay, patience)

    def wait(self, condition: Callable[[], object], what: str) -> None:
        wait_until(condition, what, self.patience, longest_pause=0.02)

    def catch_up(self) -> None:
        """Wait until a new event, and all that committed before it, has been relayed."""
        self.workload.add_probe()
        position = self.database.value(self.mode.position_sql)
        self.wait(lambda: self._has_passed(position), "the relays to catch up")
        if self.mode.has_cursor:
            self.spent_sql = f"id <= {position}"

    def calm_down(self) -> None:
        """Also wait until there is no backlog."""
        super().calm_down()
        self.catch_up()

    def send_past(self, *rows: Row) -> None:
        """Add these rows and then a good one, which must reach Kafka whatever becomes of them."""
        *_, last = self.table.add(*rows, Row(self.topics.aside, self.table.new_key("bystander")))
        payload = self.table.payload(last)
        self.wait(
            lambda: any(record.value == payload for record in self.servers.broker.stream(self.topics.aside)),
            "a good row to get past the trouble",
        )

    def reword_config(self) -> None:
        """Change the config, but not the records that it gives."""
        self._config["payload"] = "payload || ''" if self._config["payload"] == "payload" else "payload"

    def reload(self, host: Host) -> None:
        # A relay that has not logged yet may not be ready for the signal.
        self.wait(lambda: host.relay.log, f"{host.name} to start")
        reloads = host.relay.log.count("reloaded")
        self._write_config(host).replace(self._config_paths[host.name])
        host.relay.send(signal.SIGHUP)
        self.wait(lambda: host.relay.log.count("reloaded") > reloads, f"{host.name} to reload")

    def close(self) -> None:
        super().close()
        if self.mode.has_slot:
            drop_slots(self.database, self.database.name)

    def _has_passed(self, position: int) -> bool:
        if not self.mode.has_cursor:
            return bool(self.database.value(self.mode.has_passed_sql, position))
        shown = subprocess.run(self._show_cursor, capture_output=True, check=False)
        if shown.returncode == 0 and (json.loads(shown.stdout)["next_id"] or 0) > position:
            return True
        # The position is stored a few times a second, and each look starts a client.
        time.sleep(0.1)
        return False

    def _start_relay(self, host: Host) -> Relay:
        path = self._config_paths[host.name] = self._write_config(host)
        return self.servers.relays.command("run", "-c", path, env=self._env)

    def _write_config(self, host: Host) -> Path:
        return self.servers.relays.write_config(
            self._config, postgres=host.url(self.database), kafka=host.kafka
        )
