"""Throw-away PostgreSQL and Kafka servers on free loopback ports. Standard library only."""

from .kafka import Kafka, Quorum
from .postgres import Postgres
from .server import Server, running
from .waiting import wait_until

__all__ = ["Kafka", "Postgres", "Quorum", "Server", "running", "wait_until"]
