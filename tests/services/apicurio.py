"""Apicurio's schema registry, which keeps its schemas in memory."""

import json
from collections.abc import Mapping
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

from .jars import class_path
from .kafka import QUICK_JVM
from .ports import HOST, reserve_port
from .server import Command, Server


class Apicurio(Server):
    def __init__(self) -> None:
        self._archive = next(class_path("apicurio").parent.glob("*.tar.gz"))
        super().__init__()
        self._port = reserve_port()
        self.address = f"{HOST}:{self._port}"
        self.url = self.url_at(self.address)

    @staticmethod
    def url_at(address: str) -> str:
        return f"http://{address}/apis/ccompat/v6"

    def register(self, subject: str, schema: str | Mapping[str, object], **members: object) -> int:
        """Return the schema's id. The members may be `schemaType` and `references`."""
        body = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **members}
        url = f"{self.url}/subjects/{quote(subject, safe='')}/versions"
        request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return int(json.load(answer)["id"])

    def _prepare(self) -> None:
        self._run(["tar", "--extract", "--no-same-owner", "--file", self._archive])

    def _command(self) -> Command:
        listening = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self._port}"]
        return ["java", *QUICK_JVM, *listening, "-jar", next(self.directory.rglob("*-runner.jar"))]

    def _is_ready(self) -> bool:
        return "Listening on" in self.log
