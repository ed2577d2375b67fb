"""Two daemons that each serve all of the agency, and the guests who book with it."""

from collections.abc import Callable
from random import Random

from harness import Relay, wait_until
from harness.agency import Agency
from services.waiting import PATIENCE
from torture.modes import MODES
from torture.stage import CLAIM_SECONDS, Host, Servers, Stage

from .mischief import PROBE

MOST_UNFINISHED = 500
TRIPS_PER_TRANSACTION = 50
CENTS = 100
DECLINED_SHARE = 0.08
FULL_MAILBOX_SHARE = 0.05
# So many of the guests want the flight, and so many the hotel, that has room for a third of them.
SCARCE_SHARE = 0.15

_RETRY = {"initial": "10ms", "max": "200ms"}
_OUTBOX_KEYS = {"poll_interval": "100ms", "claim_timeout": f"{CLAIM_SECONDS}s", "retry": _RETRY}
# A saga would make up for a dead letter by asking again, and so hide it.
_INBOX_KEYS = {"claim_timeout": "3s", "retry": _RETRY, "dead_letter": {"max_per_minute": 0}}


class BookingStage(Stage):
    def __init__(self, servers: Servers, agency: Agency, guests: int, dice: Random) -> None:
        self.booked: list[str] = []
        scarce = round(guests * SCARCE_SHARE / 3)
        self.stock = {service: {"ample": 2 * guests, "scarce": scarce} for service in ("flight", "hotel")}
        self._agency = agency
        self._dice = dice
        self._open_for_business(guests)

        def launch(host: Host) -> Relay:
            config = agency.config(host.url, _OUTBOX_KEYS, _INBOX_KEYS)
            return servers.relays.start(kafka=host.kafka, **config)

        super().__init__(servers, list(agency.databases.values()), MODES["at_least_once"].owners_sql, launch)

    def book(self, guests: range) -> None:
        """Return as soon as the last has booked, with many sagas under way."""
        for first in guests[::TRIPS_PER_TRANSACTION]:
            self.wait(lambda: self._agency.unfinished() < MOST_UNFINISHED, "room for more sagas")
            self.database.execute("BEGIN")
            for guest in range(first, min(first + TRIPS_PER_TRANSACTION, guests.stop)):
                self._book(f"trip {guest}", guest, self._choose(), self._choose())
            self.database.execute("COMMIT")

    def catch_up(self) -> None:
        trip = f"{PROBE} {len(self.booked)}"
        self._book(trip, -1, "ample", "ample")
        finished = "SELECT finished_at FROM outboxd.sagas WHERE saga_id = %s"
        self.wait(lambda: self.database.value(finished, trip), f"{trip} to finish")

    def wait(self, condition: Callable[[], object], what: str) -> None:
        """Meanwhile, guests whose mail has bounced empty their mailboxes."""
        bounced = """
            SELECT (input ->> 'guest')::bigint FROM outboxd.saga_runs
            WHERE finished_at IS NULL AND starts_with(last_error, 'email was refused')"""

        def has_happened() -> object:
            if guests := self.database.column(bounced):
                empty = "DELETE FROM email.full_mailboxes WHERE guest = ANY(%s)"
                self._agency.databases["email"].execute(empty, guests)
            return condition()

        wait_until(has_happened, what, 2 * PATIENCE)

    def _open_for_business(self, guests: int) -> None:
        databases, dice = self._agency.databases, self._dice
        for service, resources in self.stock.items():
            escrow = databases[service]
            # Two daemons' batches lock the two resources in either order.
            escrow.execute(f"ALTER DATABASE {escrow.name} SET deadlock_timeout = '50ms'")
            for resource, quantity in resources.items():
                escrow.execute("SELECT outboxd.escrow_stock(%s, %s)", resource, quantity)
        # A good card could pay many times over. The probes' is -1.
        cards = [(guest, 10**9) for guest in range(guests) if dice.random() >= DECLINED_SHARE]
        databases["payment"].copy("payment.cards", [*cards, (-1, 10**9)])
        full = [(guest,) for guest in range(guests) if dice.random() < FULL_MAILBOX_SHARE]
        databases["email"].copy("email.full_mailboxes", full)

    def _choose(self) -> str:
        return "scarce" if self._dice.random() < SCARCE_SHARE else "ample"

    def _book(self, trip: str, guest: int, flight: str, hotel: str) -> None:
        self.database.execute("SELECT trips.book(%s, %s, %s, %s, %s)", trip, guest, flight, hotel, CENTS)
        self.booked.append(trip)
