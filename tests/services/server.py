"""The life cycle that every throw-away server shares."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from .waiting import wait_until

Command = Sequence[str | Path]


class Server(ABC):
    """A process with a directory of its own. Its data and ports outlive a stop or a kill."""

    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL
    refuses_root = False

    def __init__(self) -> None:
        self.name = type(self).__name__.lower()
        self.directory = Path(tempfile.mkdtemp(prefix=f"outboxd-{self.name}-"))
        self._log_path = self.directory / "log"
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._account = pwd.getpwnam("nobody") if self.refuses_root and os.geteuid() == 0 else None
        if self._account:
            os.chown(self.directory, self._account.pw_uid, self._account.pw_gid)

    @abstractmethod
    def _prepare(self) -> None:
        """Write the configuration, and create the data if there is none yet."""

    @abstractmethod
    def _command(self) -> Command:
        """Return the command that runs the server in the foreground."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} is not running"
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None

    @property
    def log(self) -> str:
        """What the server has written since it was last started."""
        return self._log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def launch(self) -> None:
        """Start without waiting, as the members of a quorum must."""
        assert not self._process, f"{self.name} is already running"
        self._log_path.touch()
        self._log_start = self._log_path.stat().st_size
        self._prepare()
        self._process = self._spawn(self._command())

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            if not self._process or self._process.poll() is not None:
                raise self._failure(f"{self.name} exited while starting")
            return self._is_ready()

        try:
            wait_until(is_ready, f"{self.name} to start", timeout=120)
        except TimeoutError as error:
            raise self._failure(str(error)) from None

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def stop(self) -> None:
        self._end(self.stop_signal)

    def kill(self) -> None:
        """Crash the server: the next start has to recover."""
        self._end(self.kill_signal)

    def restart(self) -> None:
        self.stop()
        self.start()

    def destroy(self) -> None:
        self.kill()
        shutil.rmtree(self.directory)

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{what}; its log ends:\n{self.log[-4000:]}")

    def _end(self, how: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(how)
            self._process.wait(timeout=120)
            self._process = None

    def _run(self, command: Command) -> None:
        """Run a set-up tool under the server's account."""
        if self._spawn(command).wait() != 0:
            raise self._failure(f"{command[0]} failed")

    def _spawn(self, command: Command) -> subprocess.Popen[bytes]:
        account = self._account
        with self._log_path.open("ab") as log:
            return subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=account.pw_uid if account else None,
                group=account.pw_gid if account else None,
                extra_groups=[] if account else None,
                # Ctrl-C reaches only the owner, which then cleans up in order.
                start_new_session=True,
            )


def running(*servers: Server) -> ExitStack:
    """Start the servers side by side. Leaving the returned context destroys them."""
    with ExitStack() as cleanup:
        for server in servers:
            cleanup.callback(server.destroy)
        for server in servers:
            server.launch()
        for server in servers:
            server.wait_until_ready()
        return cleanup.pop_all()
