"""Builds the library that makes librdkafka misbehave; tests/shims/faulty_kafka.c lists the faults."""

import os
import shlex
import subprocess
from pathlib import Path

from .broker import Broker

SOURCE = Path(__file__).parents[1] / "shims" / "faulty_kafka.c"


class Shim:
    def __init__(self, directory: Path, broker: Broker) -> None:
        self._library = directory / "faulty_kafka.so"
        self.decoy_topic = broker.create_topic()
        compiler = shlex.split(os.environ.get("CC", "cc"))
        options = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
        subprocess.run([*compiler, *options, "-o", self._library, SOURCE], check=True)

    def env(self, fault: str) -> dict[str, str]:
        """Return the environment of a relay that has this fault."""
        return {"LD_PRELOAD": str(self._library), "SHIM_FAULT": fault, "SHIM_DECOY": self.decoy_topic}
