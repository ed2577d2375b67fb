"""Fetches the jars that a POM in this folder pins, once, into the user's cache."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path


def class_path(name: str) -> Path:
    """Return Java's class path for NAME-pom.xml, fetching its jars first if need be."""
    pom = Path(__file__).with_name(f"{name}-pom.xml")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "outboxd"
    jars = cache / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    with jars.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            print(f"Fetching {name.title()} with Maven into {jars}", file=sys.stderr)
            _fetch(pom, jars)
    return jars / "*"


def _fetch(pom: Path, jars: Path) -> None:
    # Renamed only when whole, so that an interrupted fetch is not taken for a finished one.
    partial = jars.with_suffix(".partial")
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
    subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", str(pom), *goal], check=True)
    partial.rename(jars)
