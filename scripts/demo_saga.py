"""`make demo-saga`: three trips are booked across six databases, which share nothing but Kafka."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
from demo import show, step

from harness import Broker, Relays, wait_until
from harness.endpoint import booking_service
from harness.schema import BOOKING_SERVICES, SQL
from services import Kafka, Postgres, running

REPLIES = "outboxd.saga.replies"


class Agency:
    """Each service has a database, an outbox and an inbox. One daemon serves them all, as six could."""

    def __init__(self, server_url: str, relays: Relays) -> None:
        self._server_url = server_url
        self._relays = relays
        self.endpoints = {name: booking_service(self.url(name)) for name in ("payment", "email")}
        self.config = relays.write_config(
            *(
                {"name": f"{name}-out", "table": "outboxd.outbox", "postgres": self.url(name)}
                for name in BOOKING_SERVICES
            ),
            inboxes=[{**self.inbox(name), "postgres": self.url(name)} for name in BOOKING_SERVICES],
            postgres=None,
        )

    def url(self, service: str) -> str:
        return f"{self._server_url.rpartition('/')[0]}/{service}"

    def inbox(self, service: str) -> dict[str, object]:
        keys: dict[str, object] = {**inbox_of(service)}
        if service in self.endpoints:
            keys.update(handler=None, url=f"{self.endpoints[service].url}/{service}", saga=True)
        return keys

    def outboxd(self, *arguments: str) -> str:
        command = self._relays.command(*arguments, "-c", self.config)
        if command.wait() != 0:
            sys.exit(command.log)
        return command.output

    def execute(self, service: str, sql: str) -> str:
        """Return the first value that the statement gives, if any."""
        with psycopg.connect(self.url(service)) as session:
            cursor = session.execute(sql)
            return str(cursor.fetchall()[0][0]) if cursor.description else ""

    def tell(self, service: str, sql: str) -> None:
        show(f"{service}=> {sql}")
        self.execute(service, sql)

    def wait_for(self, trip: str, condition: str) -> None:
        query = f"SELECT ({condition})::text FROM outboxd.sagas WHERE saga_id = '{trip}'"
        wait_until(lambda: self.execute("trips", query) == "true", f"{trip} to have {condition}")

    def show_timeline(self, trip: str) -> None:
        print()
        show(self.outboxd("saga", "show", trip))


def inbox_of(service: str) -> dict[str, str]:
    if service == "trips":
        return {"name": service, "topics": REPLIES, "handler": "outboxd.saga_on_reply"}
    return {"name": service, "topics": f"{service}.commands", "handler": f"{service}.on_command"}


def set_up(agency: Agency, server_url: str, broker: Broker) -> None:
    step("Giving each service a database with the schema, and its SQL from sql/examples/booking")
    with psycopg.connect(server_url, autocommit=True) as server:
        for service in BOOKING_SERVICES:
            server.execute(f"CREATE DATABASE {service}")
            broker.create_topic(inbox_of(service)["topics"])
    show(agency.outboxd("migrate"))
    for service in BOOKING_SERVICES:
        agency.execute(service, (SQL / "examples" / "booking" / f"{service}.sql").read_text())
    agency.tell("flight", "SELECT outboxd.escrow_stock('LH400', 10)")
    agency.tell("hotel", "SELECT outboxd.escrow_stock('Astoria', 10)")
    agency.tell("payment", "INSERT INTO payment.cards VALUES (1, 50000), (2, 100), (3, 50000)")


def book_trips(agency: Agency) -> None:
    step("A trip that completes")
    agency.tell("trips", "SELECT trips.book('trip-1', 1, 'LH400', 'Astoria', 30000)")
    agency.wait_for("trip-1", "state = 'completed'")
    agency.show_timeline("trip-1")

    step("A card is declined at the pivot, so the room and the seat are given back")
    agency.tell("trips", "SELECT trips.book('trip-2', 2, 'LH400', 'Astoria', 30000)")
    agency.wait_for("trip-2", "state = 'compensated'")
    agency.show_timeline("trip-2")

    step("The email fails for a while. It comes after the pivot, so it is retried and nothing is undone")
    agency.tell("email", "INSERT INTO email.full_mailboxes VALUES (3)")
    agency.tell("trips", "SELECT trips.book('trip-3', 3, 'LH400', 'Astoria', 30000)")
    agency.wait_for("trip-3", "step = 'email' AND failures >= 2")
    agency.tell("email", "DELETE FROM email.full_mailboxes")
    agency.wait_for("trip-3", "state = 'completed'")
    agency.show_timeline("trip-3")


def show_outcome(agency: Agency) -> None:
    step("What each service has now")
    show(agency.outboxd("saga", "list") + "\n")
    for service, what, query in [
        ("flight", "seats left of 10", "SELECT outboxd.escrow_available('LH400')"),
        ("hotel", "rooms left of 10", "SELECT outboxd.escrow_available('Astoria')"),
        ("payment", "charged", "SELECT string_agg(trip, ', ' ORDER BY trip) FROM payment.charges"),
        ("email", "confirmed", "SELECT string_agg(trip, ', ' ORDER BY trip) FROM email.confirmations"),
        ("loyalty", "awarded", "SELECT string_agg(trip, ', ' ORDER BY trip) FROM loyalty.awards"),
    ]:
        show(f"{service:8} {what}: {agency.execute(service, query)}")


def main(binary: Path) -> None:
    step("Starting a throw-away PostgreSQL and Kafka")
    kafka, postgres = Kafka(), Postgres()
    with (
        running(kafka, postgres),
        tempfile.TemporaryDirectory() as directory,
        closing(Relays(binary, Path(directory), postgres.url, kafka.address)) as relays,
    ):
        agency = Agency(postgres.url, relays)
        set_up(agency, postgres.url, Broker(kafka.address))
        step("Starting outboxd, with an outbox and an inbox for each service. Payment and email are HTTP")
        relays.command("run", "-c", agency.config)
        book_trips(agency)
        show_outcome(agency)
    step("Stopped everything and removed its data")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
