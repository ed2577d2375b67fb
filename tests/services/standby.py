"""A streaming standby that can be promoted."""

from .postgres import Postgres


class Standby(Postgres):
    """The primary must be running when this first starts."""

    def __init__(self, primary: Postgres) -> None:
        super().__init__()
        self._primary = primary

    def promote(self) -> None:
        self._run([self.bindir / "pg_ctl", "promote", "--wait", "--pgdata", self.data])

    def _create_data(self) -> None:
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", f"--pgdata={self.data}"]
        self._run([self.bindir / "pg_basebackup", *options, f"--dbname={self._primary.url}"])
