"""Fixtures. Tests share two servers, and keep apart through their own databases and topic names.

A test that stops a server, or measures all of it, asks for `own_postgres` or `own_kafka`; the other
fixtures then use that one.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from harness import Broker, Database, Outbox, Relays, Shim
from harness.inbox import Inbox
from harness.schema import Schema
from services import Kafka, KafkaProxy, Postgres, Proxy, running

SHARED_ADDRESSES = pytest.StashKey[dict[str, str]]()
# Their tests share something that is slow to start, so one worker runs each file, and early.
KEPT_TOGETHER = (
    "test_cluster.py",
    "test_hosted_kafka.py",
    "test_fixtures.py",
    "test_installing.py",
    "test_kafka_security.py",
    "test_logins.py",
    "test_postgres_security.py",
    "test_redaction.py",
)


class Scheduling(LoadScopeScheduling):  # type: ignore[misc]
    def _split_scope(self, nodeid: str) -> str:
        path = nodeid.partition("::")[0]
        if "/registry/" in path:
            return "registry"
        return path if path.endswith(KEPT_TOGETHER) else nodeid


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> Scheduling:
    return Scheduling(config, log)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Long tests go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outboxd", type=Path, default="build/outboxd", help="the binary to test")
    parser.addoption("--services", type=Path, help="share the servers of `make up`: build/services.env")


def shared_addresses(config: pytest.Config) -> dict[str, str]:
    if SHARED_ADDRESSES not in config.stash:
        config.stash[SHARED_ADDRESSES] = find_or_start_servers(config)
    return config.stash[SHARED_ADDRESSES]


def find_or_start_servers(config: pytest.Config) -> dict[str, str]:
    if hasattr(config, "workerinput"):
        return dict(config.workerinput["addresses"])
    if env_file := config.getoption("services"):
        return dict(line.split("=", 1) for line in env_file.read_text().splitlines())
    kafka, postgres = Kafka(), Postgres()
    config.add_cleanup(running(kafka, postgres).close)
    return {"OUTBOXD_POSTGRES": postgres.url, "OUTBOXD_KAFKA": kafka.address}


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Under xdist the controller owns the shared servers, and tells each worker where they are."""
    node.workerinput["addresses"] = shared_addresses(node.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the relays' logs beside a failure."""
    report = yield
    relays = getattr(item, "funcargs", {}).get("relays")
    if report.failed and relays:
        for number, relay in enumerate(relays.started, 1):
            report.sections.append((f"log of relay {number}", relay.log[-6000:]))
    return report


@pytest.fixture
def own_postgres() -> Iterator[Postgres]:
    server = Postgres({"autovacuum": "off"})
    with running(server):
        yield server


@pytest.fixture
def own_kafka() -> Iterator[Kafka]:
    server = Kafka()
    with running(server):
        yield server


@pytest.fixture
def new_database(request: pytest.FixtureRequest) -> Iterator[Callable[..., Database]]:
    is_own = "own_postgres" in request.fixturenames
    if is_own:
        server_url = request.getfixturevalue("own_postgres").url
    else:
        server_url = shared_addresses(request.config)["OUTBOXD_POSTGRES"]

    def create(encoding: str = "UTF8") -> Database:
        database = Database(server_url, encoding)
        cleanup.callback(database.disconnect if is_own else database.drop)
        return database

    with ExitStack() as cleanup:
        yield create


@pytest.fixture
def database(new_database: Callable[..., Database]) -> Database:
    return new_database()


@pytest.fixture
def broker(request: pytest.FixtureRequest) -> Broker:
    if "own_kafka" in request.fixturenames:
        return Broker(request.getfixturevalue("own_kafka").address)
    return Broker(shared_addresses(request.config)["OUTBOXD_KAFKA"])


@pytest.fixture
def outbox(database: Database, broker: Broker) -> Outbox:
    return Outbox(database, broker)


@pytest.fixture
def postgres_proxy(database: Database) -> Iterator[Proxy]:
    with closing(Proxy(database.address)) as proxy:
        yield proxy


@pytest.fixture
def kafka_proxy(broker: Broker) -> Iterator[KafkaProxy]:
    with closing(KafkaProxy(broker.address)) as proxy:
        yield proxy


@pytest.fixture
def shim(tmp_path: Path, broker: Broker) -> Shim:
    return Shim(tmp_path, broker)


@pytest.fixture(params=["at_least_once", "exactly_once"])
def delivery(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def relays(
    pytestconfig: pytest.Config, tmp_path: Path, database: Database, broker: Broker
) -> Iterator[Relays]:
    binary = pytestconfig.getoption("outboxd").resolve()
    with closing(Relays(binary, tmp_path, database.url, broker.address)) as relays:
        yield relays


@pytest.fixture
def inbox(database: Database, broker: Broker, relays: Relays) -> Inbox:
    inbox = Inbox(database, broker, relays)
    inbox.install()
    return inbox


@pytest.fixture
def schema(database: Database, relays: Relays) -> Iterator[Schema]:
    with closing(Schema(database, relays)) as schema:
        yield schema
