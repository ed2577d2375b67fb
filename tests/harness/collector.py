"""An OTLP collector, which reads requests by OpenTelemetry's own definitions."""

import base64
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from services.ports import HOST

TRACE, WRITER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED = f"00-{TRACE}-{WRITER}-01"


def with_base64_ids(members: dict[str, Any]) -> dict[str, Any]:
    """OTLP's JSON departs from protobuf's in writing ids in hex."""
    ids = {name: members[name] for name in ("traceId", "spanId", "parentSpanId") if name in members}
    return members | {name: base64.b64encode(bytes.fromhex(id_)).decode() for name, id_ in ids.items()}


class Collector(HTTPServer):
    def __init__(self) -> None:
        super().__init__((HOST, 0), Handler)
        self.config = {"otlp_endpoint": f"http://user:hunter2@{HOST}:{self.server_port}/otlp/"}
        self.refusals: list[int] = []
        self.retry_after: str | None = None
        self.reply: dict[str, Any] = {}
        self.arrivals: list[float] = []
        self.requests: list[tuple[str, str, bytes]] = []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def spans(self) -> list[Any]:
        found: list[Any] = []
        for path, content_type, body in self.requests:
            assert (path, content_type) == ("/otlp/v1/traces", "application/json")
            request = ParseDict(json.loads(body, object_hook=with_base64_ids), ExportTraceServiceRequest())
            assert attributes(request.resource_spans[0].resource)["service.name"] == "outboxd"
            found += request.resource_spans[0].scope_spans[0].spans
        return found


class Handler(BaseHTTPRequestHandler):
    server: Collector

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.arrivals.append(time.time())
        status = self.server.refusals.pop() if self.server.refusals else 200
        if status == 200:
            self.server.requests.append((self.path, self.headers["Content-Type"], body))
        self.server.may_answer.wait()
        self.send_response(status)
        if status != 200 and self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.reply).encode())


@contextmanager
def collecting() -> Iterator[Collector]:
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=[0.02], daemon=True).start()
        yield collector
        collector.shutdown()


def attributes(holder: Any) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}
