"""Fetches the Apache Kafka that pom.xml pins, once, into the user's cache."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")


def kafka_jars() -> Path:
    """Return the directory of jars, fetching them first if need be."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "outboxd"
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            _fetch(jars)
    return jars


def _fetch(jars: Path) -> None:
    print(f"Fetching Apache Kafka with Maven into {jars}", file=sys.stderr)
    # Renamed only when whole, so that an interrupted fetch is not taken for a finished one.
    partial = jars.with_suffix(".partial")
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
    subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", str(POM), *goal], check=True)
    partial.rename(jars)
