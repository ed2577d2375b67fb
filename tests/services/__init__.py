"""Throw-away PostgreSQL and Kafka servers on free loopback ports. Standard library only."""

from .cluster import Cluster
from .kafka import Kafka, Quorum
from .pgbouncer import PgBouncer
from .postgres import Postgres
from .proxy import Direction, KafkaProxy, Proxy
from .secure import SecureKafka, SecurePostgres, self_signed
from .server import Server, running
from .standby import Standby
from .waiting import wait_until

__all__ = [
    "Cluster",
    "Direction",
    "Kafka",
    "KafkaProxy",
    "PgBouncer",
    "Postgres",
    "Proxy",
    "Quorum",
    "SecureKafka",
    "SecurePostgres",
    "Server",
    "Standby",
    "running",
    "self_signed",
    "wait_until",
]
