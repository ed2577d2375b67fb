"""A process's own CPU time and memory, read without disturbing what is being timed."""

import ctypes
import os
import re
import select
import time
from pathlib import Path

from harness import Relay


class Usage:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._peak_kb = 0
        self._clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(self._clock)):
            raise OSError(error, os.strerror(error))

    @classmethod
    def of(cls, relay: Relay) -> "Usage":
        return cls(relay.pid)

    def cpu_seconds(self) -> float:
        """Of all its threads. It can be read after an exit too, until the process is waited for."""
        return time.clock_gettime(self._clock.value)

    def peak_mb(self) -> float:
        """The most that was resident; after an exit, as of the last look."""
        if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self._pid}/status").read_text()):
            self._peak_kb = int(peak[1])
        return self._peak_kb * 1024 / 1e6

    def watch_until_exit(self) -> None:
        descriptor = os.pidfd_open(self._pid)
        while not select.select([descriptor], [], [], 0.05)[0]:
            self.peak_mb()
        os.close(descriptor)
