"""HTTP endpoints for an inbox to post to, on threads of this process."""

import runpy
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from services.ports import HOST

from .schema import SQL


class Endpoint(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler: type[BaseHTTPRequestHandler], tls: ssl.SSLContext | None = None) -> None:
        super().__init__((HOST, 0), type("Quiet", (handler,), {"log_message": lambda *_: None}))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """An error only hangs up, as a crash would."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


@dataclass(frozen=True)
class Request:
    path: str
    headers: Message
    body: bytes
    method: str


Reply = tuple[int, bytes, Mapping[str, str]]


def scripted(answer: Callable[[Request], Reply], tls: ssl.SSLContext | None = None) -> Endpoint:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, body, headers = answer(Request(self.path, self.headers, body, self.command))
            self.send_response(status)
            for name, value in {"Content-Length": str(len(body)), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            self.do_POST()

        def do_PUT(self) -> None:
            self.do_POST()

    return Endpoint(Handler, tls)


def booking_service(
    postgres_url: str, around: Callable[[Callable[[], Any]], Any] = lambda act: act()
) -> Endpoint:
    """The example's own. `around` is given each request's work, to do as it likes."""
    service = runpy.run_path(str(SQL / "examples" / "booking" / "service.py"))["Service"]

    def act(handler: object, command: object) -> Any:
        return around(lambda: service.act(handler, command))

    return Endpoint(type("Service", (service,), {"postgres": postgres_url, "act": act}))
