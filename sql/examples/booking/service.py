"""service.py POSTGRES PORT: the booking example's payment and email, as HTTP endpoints. It needs psycopg."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import psycopg

Json = dict[str, Any]


def pay(database: psycopg.Connection[Any], key: str, command: Json) -> tuple[int, Json]:
    arguments = [key, command["saga_id"], command["input"]["guest"], command["input"]["cents"]]
    [(answer,)] = database.execute("SELECT payment.charge(%s, %s, %s, %s)", arguments)
    return 200 if "charge" in answer else 402, answer


def mail(database: psycopg.Connection[Any], key: str, command: Json) -> tuple[int, Json]:
    arguments = [key, command["saga_id"], command["input"]["guest"], command["results"]["payment"]["charge"]]
    [(answer,)] = database.execute("SELECT email.confirm(%s, %s, %s, %s)", arguments)
    return 422 if "error" in answer else 200, answer


class Service(BaseHTTPRequestHandler):
    postgres = ""

    def act(self, command: Json) -> tuple[int, Json]:
        step = {"/payment": pay, "/email": mail}.get(self.path)
        if not step:
            return 404, {}
        try:
            with psycopg.connect(self.postgres) as database:
                return step(database, self.headers["Idempotency-Key"], command)
        except psycopg.OperationalError:
            return 503, {}

    def do_POST(self) -> None:
        status, answer = self.act(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    Service.postgres = sys.argv[1]
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Service).serve_forever()
