"""Client quotas, for which kafka-python has no call."""

import socket
import struct

from services.waiting import PATIENCE

_ALTER_CLIENT_QUOTAS = 49


def _string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def limit_producer(address: str, client_id: str, bytes_per_second: float) -> None:
    one = struct.pack(">i", 1)
    request = b"".join(
        [
            struct.pack(">hhi", _ALTER_CLIENT_QUOTAS, 0, 1) + _string("test"),
            one + one + _string("client-id") + _string(client_id),
            one + _string("producer_byte_rate") + struct.pack(">d??", bytes_per_second, False, False),
        ]
    )
    host, _, port = address.rpartition(":")
    with socket.create_connection((host, int(port)), timeout=PATIENCE) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        answer = connection.recv(4096)
    # After the size, the correlation id, the throttle time and the count of entries.
    assert struct.unpack_from(">h", answer, 16) == (0,), answer
