"""A throw-away PgBouncer in transaction mode."""

import shutil
from urllib.parse import urlsplit

from .ports import HOST, reserve_port
from .server import Command, Server


class PgBouncer(Server):
    """Pools the one database and role that the URL names. `login` adds to what it tells the server."""

    refuses_root = True

    def __init__(self, url: str, login: str = "", pool_size: int = 3) -> None:
        super().__init__()
        self._target = urlsplit(url)
        self._ini = self.directory / "pgbouncer.ini"
        self._port = reserve_port()
        self._login = login
        self._pool_size = pool_size
        self.address = f"{HOST}:{self._port}"
        self.url = f"postgresql://{self._target.username}@{self.address}{self._target.path}"

    def _prepare(self) -> None:
        target = self._target
        server = f"host={target.hostname} port={target.port} user={target.username}"
        lines = [
            "[databases]",
            f"{target.path[1:]} = {server} {self._login}",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {self._port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            # Each transaction gets another session, so that nothing can lean on one by luck.
            "server_round_robin = 1",
            f"min_pool_size = {self._pool_size}",
        ]
        self._ini.write_text("\n".join(lines) + "\n")

    def _command(self) -> Command:
        # Debian's is outside an ordinary user's PATH.
        return [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", self._ini]

    def _is_ready(self) -> bool:
        return "process up" in self.log
