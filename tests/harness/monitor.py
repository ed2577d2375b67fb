"""Watches a relay as its surroundings do: over HTTP, and as systemd."""

import json
import socket
from contextlib import closing, suppress
from http.client import HTTPConnection
from typing import Any

from services import wait_until
from services.ports import HOST, reserve_port

from .samples import unique


class Monitor:
    """A free address for `http.listen`, and a client of it."""

    def __init__(self) -> None:
        self.port = reserve_port()
        self.config = {"listen": f"{HOST}:{self.port}"}
        self.url = f"http://{HOST}:{self.port}"

    def request(self, path: str, method: str = "GET") -> tuple[int, str]:
        """The status is 0 when nothing answers."""
        with closing(HTTPConnection(HOST, self.port, timeout=20)) as connection, suppress(ConnectionError):
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        return 0, ""

    def wait_for_code(self, path: str, code: int) -> None:
        wait_until(lambda: self.request(path)[0] == code, f"{path} to answer {code}")

    def wait_for(self, **expected: object) -> dict[str, Any]:
        """Return the first outbox or inbox in /status that has these members."""

        def matching() -> dict[str, Any] | None:
            code, body = self.request("/status")
            if code != 200:
                return None
            status = json.loads(body)
            outboxes = status["outboxes"] + status["inboxes"]
            return next((o for o in outboxes if all(o[k] == v for k, v in expected.items())), None)

        return wait_until(matching, f"an outbox with {expected}")


class Supervisor:
    """Receives what a service tells systemd."""

    def __init__(self) -> None:
        name = unique("outboxd-notify")
        self.env = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{name}")
        self._socket.settimeout(30)

    def read_until(self, part: str) -> list[str]:
        """Return the messages up to and including the next one that contains this."""
        messages = [self._socket.recv(65536).decode()]
        while part not in messages[-1]:
            messages.append(self._socket.recv(65536).decode())
        return messages

    def close(self) -> None:
        self._socket.close()
