"""TLS and passwords against a PostgreSQL that insists on both."""

import pytest

from harness import Database
from services import SecurePostgres, running, self_signed

PASSWORD = "postgres-Vb6-password"


@pytest.fixture(scope="module")
def server():
    server = SecurePostgres()
    with running(server):
        yield server


@pytest.fixture
def database(server):
    database = Database(server.url)
    database.execute(f"ALTER ROLE {database.role} PASSWORD '{PASSWORD}'")
    yield database
    database.drop()


def verified(database, authority, password=PASSWORD):
    return f"{database.url}?sslmode=verify-full&sslrootcert={authority}&password={password}"


def test_events_arrive_over_verified_tls(relays, outbox, database, server):
    # Wide enough for replies that span many TLS records.
    database.copy(f"{outbox.table} (key, payload)", [("a", str(n).ljust(20_000)) for n in range(200)])
    relay = relays.drain(
        outbox.config(), postgres=verified(database, server.certificate), log={"level": "debug"}
    )
    outbox.assert_arrived_in_order(200)
    assert PASSWORD not in relay.log


def test_server_with_an_unknown_certificate_is_not_used(relays, outbox, database, tmp_path):
    outbox.add("a", "1")
    another_authority, _ = self_signed(tmp_path)
    relays.start(outbox.config(), postgres=verified(database, another_authority)).wait_for_log("certificate")
    assert outbox.payloads("new") == ["1"]


def test_wrong_password_is_retried_and_is_not_logged(relays, outbox, database, server):
    outbox.add_series(range(10))
    relay = relays.start(outbox.config(), postgres=verified(database, server.certificate, "rotated-Zr8"))
    relay.wait_for_log("password authentication failed")
    database.execute(f"ALTER ROLE {database.role} PASSWORD 'rotated-Zr8'")
    outbox.assert_arrived_in_order(10)
    assert "rotated-Zr8" not in relay.log
