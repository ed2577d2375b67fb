"""Debian systems to install into, and a booted one with a real systemd. All of this needs root."""

import os
import signal
import subprocess
from pathlib import Path

from services import wait_until

ROOT = Path(__file__).parents[2]
# These let it run where the host has no systemd of its own. The network is the host's, for Kafka's sake.
NSPAWN = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--link-journal=no", "--console=pipe"]


def output(*command: str | Path, stdin: str = "") -> str:
    """Run a command, and insist that it succeeds."""
    done = subprocess.run(command, input=stdin, text=True, capture_output=True, check=False)
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def debian_tarball(suite: str, *packages: str) -> Path:
    assert os.geteuid() == 0, "these tests need root"
    return Path(output(ROOT / "scripts/debian-root", suite, *packages))


class Machine:
    """A container that has booted from a directory."""

    def __init__(self, root: Path) -> None:
        self.root = root
        log = root.with_suffix(".log")
        with log.open("wb") as console:
            self._process = subprocess.Popen(
                [*NSPAWN, "--directory", root, "--boot"],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
            )

        def booted_init() -> str | None:
            assert self._process.poll() is None, f"the container did not boot:\n{log.read_text()}"
            pid = self._process.pid
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            return next((c for c in children if Path(f"/proc/{c}/root/run/systemd/private").exists()), None)

        self._init = wait_until(booted_init, "systemd to start")
        self.run("systemctl is-system-running --wait || systemctl --failed")

    def run(self, script: str, stdin: str = "") -> str:
        clean = ["env", "--ignore-environment", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"]
        return output("nsenter", "--target", self._init, "--all", *clean, "sh", "-ec", script, stdin=stdin)

    def write(self, path: str, text: str, mode: str = "644") -> None:
        self.run(f"install -D -m {mode} /dev/stdin {path}", text)

    def shut_down(self) -> None:
        self._process.send_signal(signal.SIGTERM)
        self._process.wait(timeout=120)
