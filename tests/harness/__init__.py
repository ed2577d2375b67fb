"""Drives the real binary against real servers, for the system tests, the benchmark and the demo."""

from services import wait_until

from .broker import Broker, Record
from .database import Database
from .gate import Gate
from .letters import Letter
from .outbox import Outbox
from .relay import Relay, Relays
from .samples import incompressible, unique
from .series import Tally, tally
from .shim import Shim

__all__ = [
    "Broker",
    "Database",
    "Gate",
    "Letter",
    "Outbox",
    "Record",
    "Relay",
    "Relays",
    "Shim",
    "Tally",
    "incompressible",
    "tally",
    "unique",
    "wait_until",
]
