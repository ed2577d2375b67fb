"""Loopback ports that stay free while their server restarts."""

import random
import socket

HOST = "127.0.0.1"

# Below Linux's ephemeral range, so that no outgoing connection takes a stopped server's port.
_CANDIDATES = range(20000, 32000)
_reservations: list[socket.socket] = []


def reserve_port() -> int:
    """Return a free port that no parallel test process will be given while this one lives."""
    for port in random.SystemRandom().sample(_CANDIDATES, 100):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0outboxd-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise RuntimeError("found no free loopback port")
