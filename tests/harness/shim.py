"""Builds the library that makes librdkafka misbehave; tests/shims/faulty_kafka.c lists the faults."""

import os
import shlex
import subprocess
from pathlib import Path

from .broker import Broker


def build_library(name: str, directory: Path) -> Path:
    """Compile one of tests/shims for LD_PRELOAD."""
    source, library = Path(__file__).parents[1] / "shims" / f"{name}.c", directory / f"{name}.so"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    options = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([*compiler, *options, "-o", library, source], check=True)
    return library


class Shim:
    def __init__(self, directory: Path, broker: Broker) -> None:
        self._library = build_library("faulty_kafka", directory)
        self.decoy_topic = broker.create_topic()

    def env(self, fault: str) -> dict[str, str]:
        """Return the environment of a relay that has this fault."""
        return {"LD_PRELOAD": str(self._library), "SHIM_FAULT": fault, "SHIM_DECOY": self.decoy_topic}
