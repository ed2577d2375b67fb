"""Runs the outboxd binary, and watches its log, its exit and its memory."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from services import wait_until
from services.waiting import PATIENCE

Config = Mapping[str, Any]

_TSAN_SUPPRESSIONS = Path(__file__).parents[1] / "shims" / "tsan.supp"
# The sanitizers would otherwise exit 1, which outboxd itself uses. The link order check refuses a shim.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=86:detect_leaks=1:detect_stack_use_after_return=1:verify_asan_link_order=0",
    "UBSAN_OPTIONS": "exitcode=86:print_stacktrace=1",
    "TSAN_OPTIONS": f"exitcode=86:suppressions={_TSAN_SUPPRESSIONS}",
}
_SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")


class Relay:
    """One outboxd process."""

    def __init__(self, command: Sequence[str | Path], files: Path, env: Mapping[str, str]) -> None:
        self._stdout = files.with_suffix(".out")
        self._stderr = files.with_suffix(".log")
        self._peak_rss = 0
        self._has_been_waited_for = False
        # The developer's own PGHOST or AWS account must not steer a test.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "AWS_"))}
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**inherited, **SANITIZER_OPTIONS, **env},
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def output(self) -> str:
        return self._stdout.read_text()

    @property
    def log(self) -> str:
        return self._stderr.read_text(errors="replace")

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def peak_rss(self) -> int:
        """The most bytes resident so far; after an exit, as of the last moment that `wait` looked."""
        self._sample_rss()
        return self._peak_rss

    @property
    def heap_bytes(self) -> int:
        """What is resident and belongs to no file."""
        size = self._memory("RssAnon")
        assert size, "outboxd has exited"
        return size

    def librdkafka_version(self) -> tuple[int, ...]:
        """Return the version of the library that this running process has loaded."""
        maps = Path(f"/proc/{self.pid}/maps")
        library = wait_until(lambda: re.search(r"/\S*librdkafka\.so\S*", maps.read_text()), "librdkafka")[0]
        # In a process of its own, as the library may need another OpenSSL than ours.
        ask = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).rd_kafka_version())"
        version = int(subprocess.check_output([sys.executable, "-c", ask, library]))
        return tuple(version.to_bytes(4, "big")[:3])

    def logged(self, pattern: str) -> bool:
        return re.search(pattern, self.log, re.IGNORECASE) is not None

    def wait_for_log(self, pattern: str) -> None:
        wait_until(lambda: not self.is_running or self.logged(pattern), f"/{pattern}/ in the log")
        assert self.logged(pattern), f"outboxd exited without logging /{pattern}/"

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.send(signal.SIGSTOP)
        try:
            # The other threads work on until one has been scheduled to take the signal.
            wait_until(lambda: not self.is_running or self._is_stopped(), "the relay to freeze")
            yield
        finally:
            self.send(signal.SIGCONT)

    def wait(self, timeout: float = PATIENCE) -> int:
        """Return the exit status."""

        def has_exited() -> bool:
            self._sample_rss()
            # Blocking here rather than in the pause gives the benchmark a prompt answer.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.02)
            return not self.is_running

        wait_until(has_exited, "outboxd to exit", timeout, longest_pause=0)
        self._has_been_waited_for = True
        assert not _SANITIZER_REPORT.search(self.log), f"a sanitizer complained:\n{self.log}"
        return self._process.returncode

    def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        """Ask for a clean stop, and insist on one."""
        assert self.is_running, f"outboxd had already exited with {self.wait()}:\n{self.log}"
        self.send(number)
        status = self.wait()
        assert status == 0, f"outboxd exited with {status} on {number.name}:\n{self.log}"

    def kill(self) -> None:
        self._process.kill()
        self.wait()

    def close(self) -> None:
        """Stop a relay that was left running, so that its leaks and crashes are seen too."""
        try:
            if not self._has_been_waited_for:
                self.stop()
        finally:
            self._process.kill()
            self._process.wait()

    def _is_stopped(self) -> bool:
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].startswith("T")

    def _sample_rss(self) -> None:
        # The rusage of an exited child would include the Python that it was forked from.
        if self.is_running:
            self._peak_rss = self._memory("VmHWM") or self._peak_rss

    def _memory(self, field: str) -> int | None:
        """In bytes. A process that is exiting has none."""
        found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        return int(found[1]) << 10 if found else None


class Relays:
    """Starts relays whose configs point at one database and one broker."""

    def __init__(self, binary: Path, directory: Path, postgres_url: str, kafka_address: str) -> None:
        self.started: list[Relay] = []
        self.binary = binary
        self._directory = directory
        self._servers = {"postgres": postgres_url, "kafka": {"brokers": kafka_address}}

    def command(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> Relay:
        """Start the binary with exactly these arguments."""
        relay = Relay([self.binary, *arguments], self._next_files(), env or {})
        self.started.append(relay)
        return relay

    def finish(self, *arguments: str | Path, env: Mapping[str, str] | None = None, status: int = 0) -> Relay:
        """Run a command to its end, and insist on that exit status."""
        command = self.command(*arguments, env=env)
        assert command.wait() == status, command.output + command.log
        return command

    def write_config(self, *outboxes: Config, **top_level: object) -> Path:
        """A top-level key of None is left out."""
        config = {**self._servers, "outboxes": list(outboxes), **top_level}
        path = self._next_files().with_suffix(".yaml")
        given = {name: value for name, value in config.items() if value is not None}
        path.write_text(yaml.safe_dump(given, sort_keys=False))
        return path

    def start(
        self,
        *outboxes: Config,
        options: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        **top_level: object,
    ) -> Relay:
        """Start `outboxd run`."""
        return self.command("run", "-c", self.write_config(*outboxes, **top_level), *options, env=env)

    def reload(self, *outboxes: Config, wait: bool = True, **top_level: object) -> None:
        """Give the first relay another config, and wait for its verdict."""
        relay = self.started[0]
        verdicts = relay.log.count(" reload")
        self.write_config(*outboxes, **top_level).replace(self._directory / "relay-1.yaml")
        relay.send(signal.SIGHUP)
        wait_until(lambda: not wait or relay.log.count(" reload") > verdicts, "the reload")

    def drain(self, *outboxes: Config, **top_level: object) -> Relay:
        """Run `outboxd run --once`, and insist that it succeeds."""
        relay = self.start(*outboxes, options=["--once", "--timeout", "45s"], env=None, **top_level)
        status = relay.wait()
        assert status == 0, f"outboxd exited with {status}:\n{relay.log}"
        return relay

    def close(self) -> None:
        with ExitStack() as cleanup:
            for relay in self.started:
                cleanup.callback(relay.close)

    def _next_files(self) -> Path:
        return self._directory / f"relay-{len(self.started) + 1}"
