"""A loopback TCP proxy that can delay or narrow traffic, or go silent without closing."""

import enum
import queue
import re
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from .ports import HOST, reserve_port
from .waiting import PATIENCE, wait_until

_CHUNK_BYTES = 1 << 18
# Once this many chunks wait, the sender feels back-pressure, as it would from a full link.
_QUEUED_CHUNKS = 256
# A narrow link is shared among its connections in turns of this many seconds.
_TURN = 0.02


class Direction(enum.Flag):
    NEITHER = 0
    TO_SERVER = 1
    TO_CLIENT = 2
    BOTH = 3


@dataclass(eq=False)
class _Link:
    client: socket.socket
    server: socket.socket
    is_stranded: bool = False
    is_cut: bool = False


# When a chunk is due, and its bytes. An empty one is the end of the stream.
_Chunks = queue.Queue[tuple[float, bytes]]


class Proxy:
    """Forwards from `address` to the target.

    For each direction, `delay` holds the seconds added, and `rate` the bytes a second that all connections
    share, if that is limited.
    """

    def __init__(self, target: str) -> None:
        host, _, port = target.rpartition(":")
        self._target = (host, int(port))
        self.port = reserve_port()
        self.address = f"{HOST}:{self.port}"
        self.delay = {Direction.TO_SERVER: 0.0, Direction.TO_CLIENT: 0.0}
        self.rate: dict[Direction, float] = {}
        self._free_at = {Direction.TO_SERVER: 0.0, Direction.TO_CLIENT: 0.0}
        self._changed = threading.Condition()
        self._links: set[_Link] = set()
        self._silent = Direction.NEITHER
        self._trap: tuple[re.Pattern[bytes], Direction] | None = None
        self._listener = socket.create_server((HOST, self.port))
        self._acceptor = _in_background(self._accept)

    def silence(self, directions: Direction = Direction.BOTH) -> None:
        """Hold back bytes and closes, on old and new connections, until `resume` or `cut`."""
        with self._changed:
            self._silent = directions

    def silence_at(self, request: bytes, directions: Direction) -> None:
        """Go silent just before forwarding what a client sends that matches this regular expression."""
        with self._changed:
            self._trap = (re.compile(request, re.DOTALL), directions)

    def wait_until_silent(self) -> None:
        wait_until(lambda: self._silent, "the request that silences the proxy")

    def resume(self, until: tuple[bytes, Direction] | None = None) -> None:
        """Deliver what was held back. `until` is a `silence_at` that no request can slip past."""
        with self._changed:
            self._silent, self._trap = Direction.NEITHER, None
            if until:
                self.silence_at(*until)
            self._changed.notify_all()

    def strand(self) -> None:
        """Silence today's connections for good and let new ones work, like a firewall that forgot them."""
        with self._changed:
            for link in self._links:
                link.is_stranded = True
            self.resume()

    def cut(self) -> None:
        """Close every connection, losing what was held back, and let new ones work."""
        with self._changed:
            for link in list(self._links):
                self._cut(link)
            self.resume()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def _rewrite_reply(self, chunk: bytes) -> bytes:
        return chunk

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    link = _Link(client, socket.create_connection(self._target))
                except OSError:
                    client.close()
                    continue
                with self._changed:
                    self._links.add(link)
                _in_background(self._serve, link)

    def _serve(self, link: _Link) -> None:
        threads = []
        for direction, source, sink in [
            (Direction.TO_SERVER, link.client, link.server),
            (Direction.TO_CLIENT, link.server, link.client),
        ]:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            chunks: _Chunks = queue.Queue(_QUEUED_CHUNKS)
            threads.append(_in_background(self._read, direction, source, chunks, link))
            threads.append(_in_background(self._write, direction, sink, chunks, link))
        for thread in threads:
            thread.join()
        link.client.close()
        link.server.close()

    def _receive(self, direction: Direction, source: socket.socket) -> Iterator[bytes]:
        while True:
            rate = self.rate.get(direction)
            chunk = source.recv(int(rate * _TURN) + 1 if rate else _CHUNK_BYTES)
            if not chunk:
                return
            if rate:
                with self._changed:
                    # Oversleeping by a turn costs no bandwidth.
                    start = max(self._free_at[direction], time.monotonic() - _TURN)
                    arrives_at = self._free_at[direction] = start + len(chunk) / rate
                time.sleep(max(arrives_at - time.monotonic(), 0))
            yield chunk

    def _requests(self, link: _Link) -> Iterator[bytes]:
        return self._receive(Direction.TO_SERVER, link.client)

    def _read(self, direction: Direction, source: socket.socket, chunks: _Chunks, link: _Link) -> None:
        to_server = direction is Direction.TO_SERVER
        with suppress(OSError):
            for chunk in self._requests(link) if to_server else self._receive(direction, source):
                if to_server:
                    self._spring_trap(chunk)
                passed = chunk if to_server else self._rewrite_reply(chunk)
                chunks.put((time.monotonic() + self.delay[direction], passed))
        chunks.put((0, b""))

    def _spring_trap(self, chunk: bytes) -> None:
        with self._changed:
            if self._trap and self._trap[0].search(chunk):
                self._silent, self._trap = self._trap[1], None

    def _write(self, direction: Direction, sink: socket.socket, chunks: _Chunks, link: _Link) -> None:
        def may_pass() -> bool:
            return link.is_cut or not (link.is_stranded or direction & self._silent)

        while True:
            due, chunk = chunks.get()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            with self._changed:
                self._changed.wait_for(may_pass)
                if not chunk:
                    self._cut(link)
                    return
            with suppress(OSError):
                sink.sendall(chunk)

    def _cut(self, link: _Link) -> None:
        if not link.is_cut:
            link.is_cut = True
            self._links.remove(link)
            for end in (link.client, link.server):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self._changed.notify_all()


@dataclass(eq=False)
class LateRequest:
    """A request that the network keeps while its connection breaks, and delivers later."""

    pattern: re.Pattern[bytes]
    server: tuple[str, int]
    request: bytes | None = None

    def deliver(self) -> None:
        """Return once the broker has answered it. Its client never hears of that."""
        assert self.request, "no such request has been sent"
        with socket.create_connection(self.server, timeout=PATIENCE) as connection:
            connection.sendall(self.request)
            connection.recv(1)


class KafkaProxy(Proxy):
    """Puts its own port where the broker names itself, or clients would go round it.

    `on_request` is called with each whole request before it is forwarded. One of more than `largest_request`
    bytes has its connection closed. `on_reply` may change what the broker answers.
    """

    # A request starts with its size and its API key.
    PRODUCE = rb"\A....\x00\x00"
    END_TRANSACTION = rb"\A....\x00\x1a"

    def __init__(self, target: str) -> None:
        self.on_request: Callable[[bytes], None] = lambda _: None
        self.on_reply: Callable[[bytes], bytes] = lambda chunk: chunk
        self.largest_request: int | None = None
        self._awaited: list[LateRequest] = []
        super().__init__(target)

    def hold_back(self, request: bytes) -> LateRequest:
        """Keep the next request that matches this regular expression, and break its connection."""
        late = LateRequest(re.compile(request, re.DOTALL), self._target)
        with self._changed:
            self._awaited.append(late)
        return late

    def _is_held_back(self, request: bytes) -> bool:
        with self._changed:
            for late in self._awaited:
                if late.pattern.search(request):
                    late.request = request
                    self._awaited.remove(late)
                    return True
        return False

    def _requests(self, link: _Link) -> Iterator[bytes]:
        unsent = bytearray()
        for chunk in super()._requests(link):
            unsent += chunk
            while len(unsent) >= 4:
                size = 4 + int.from_bytes(unsent[:4], "big")
                if self.largest_request and size > self.largest_request:
                    return
                if len(unsent) < size:
                    break
                request = bytes(unsent[:size])
                del unsent[:size]
                if self._is_held_back(request):
                    return
                self.on_request(request)
                yield request

    def _rewrite_reply(self, chunk: bytes) -> bytes:
        host, port = self._target
        return self.on_reply(chunk).replace(
            host.encode() + struct.pack(">i", port), HOST.encode() + struct.pack(">i", self.port)
        )


def _in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
