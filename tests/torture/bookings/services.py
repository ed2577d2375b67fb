"""The example's HTTP services, made to hang, to crash and to answer late."""

import time
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

from harness.agency import Agency
from harness.endpoint import booking_service

TIMEOUT_SECONDS = 1
_FATES = {
    "hung without acting": 1,
    "acted after the call was given up": 1,
    "answered too late": 1,
    "crashed after acting": 6,
    "": 291,
}


class UnsteadyServices:
    def __init__(self, agency: Agency, dice: Random) -> None:
        self.fates: Counter[str] = Counter()
        self._dice = dice
        self._endpoints = {
            name: booking_service(agency.databases[name].url, self._strike) for name in ("payment", "email")
        }
        for name, endpoint in self._endpoints.items():
            agency.endpoints[name] = {"url": f"{endpoint.url}/{name}", "timeout": f"{TIMEOUT_SECONDS}s"}

    def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.close()

    def _strike(self, act: Callable[[], Any]) -> Any:
        [fate] = self._dice.choices(list(_FATES), list(_FATES.values()))
        if fate:
            self.fates[f"calls {fate}"] += 1
        if fate in ("hung without acting", "acted after the call was given up"):
            time.sleep(2 * TIMEOUT_SECONDS)
        answer = None if fate == "hung without acting" else act()
        if fate == "answered too late":
            time.sleep(2 * TIMEOUT_SECONDS)
        if fate in ("hung without acting", "crashed after acting"):
            raise ConnectionAbortedError
        return answer
