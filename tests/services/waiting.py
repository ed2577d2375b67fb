"""Waiting for a condition rather than for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 60.0


def wait_until(
    condition: Callable[[], T | None], what: str, timeout: float = PATIENCE, longest_pause: float = 0.1
) -> T:
    """Return the condition's first truthy value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, longest_pause)
    return value
