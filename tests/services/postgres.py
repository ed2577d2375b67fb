"""A throw-away PostgreSQL server."""

import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .ports import HOST, reserve_port
from .server import Command, Server

BINDIR_VARIABLE = "OUTBOXD_PG_BINDIR"


def find_bindir() -> Path:
    """Return the directory that the environment names, or else Debian's newest server."""
    if override := os.environ.get(BINDIR_VARIABLE):
        return Path(override).resolve()
    return debian_bindir()


def debian_bindir() -> Path:
    installed = [initdb.parent for initdb in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not installed:
        raise RuntimeError(f"found no PostgreSQL server: install one, or set {BINDIR_VARIABLE}")
    return max(installed, key=lambda bindir: float(bindir.parent.name))


class Postgres(Server):
    """Trusts every loopback client. A change to `settings` takes effect at the next start."""

    stop_signal = signal.SIGINT  # A fast shutdown: TERM would wait for the clients to leave.
    kill_signal = signal.SIGQUIT  # A crash that, unlike KILL, leaves no backend behind.
    refuses_root = True

    def __init__(self, settings: Mapping[str, object] | None = None) -> None:
        self.bindir = find_bindir()
        super().__init__()
        self.data = self.directory / "data"
        self.port = reserve_port()
        self.address = f"{HOST}:{self.port}"
        self.settings: dict[str, object] = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "wal_level": "logical",
            "max_prepared_transactions": 20,
            # Tests crash the server, never the machine, so what it has written is safe without this.
            "fsync": "off",
            **(settings or {}),
        }

    @property
    def url(self) -> str:
        """The superuser's connection string."""
        return f"postgresql://postgres@{self.address}/postgres"

    def _prepare(self) -> None:
        if not self.data.exists():
            self._create_data()

    def _create_data(self) -> None:
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        self._run([self.bindir / "initdb", *options, self.data])

    def _command(self) -> Command:
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [self.bindir / "postgres", "-D", self.data, *settings]

    def _is_ready(self) -> bool:
        probe: Command = [self.bindir / "pg_isready", "--quiet", "--dbname", self.url]
        return subprocess.run(probe, check=False).returncode == 0
