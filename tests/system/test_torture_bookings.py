"""A short run of the bookings under faults, and proof that its checker notices broken books."""

from contextlib import closing

from harness.schema import BOOKING_SERVICES, Schema
from torture import Servers, faults
from torture.bookings import Plan, audit, torture_bookings

HOLDS = "UPDATE outboxd.escrow_ledger SET"
SABOTAGE = {
    "unfinished": "UPDATE outboxd.saga_runs SET state = 'compensating' WHERE saga_id = 'declined'",
    "seat sold twice": "UPDATE outboxd.escrow_resources SET available = 1 WHERE resource = 'LH400'",
    "room sold twice": f"{HOLDS} quantity = 2 WHERE hold_id = 'room for fine'",
    "seat stranded": f"{HOLDS} state = 'committed' WHERE hold_id = 'seat for declined'",
    "room stranded": f"{HOLDS} state = 'held' WHERE hold_id = 'room for declined'",
    "room vanished": "UPDATE outboxd.escrow_resources SET available = 0",
    "charged twice": "SELECT payment.charge('another key', 'fine', 1, 100)",
    "charged but not completed": "SELECT payment.charge('another key', 'declined', 1, 100)",
    "charged without a seat": "DELETE FROM outboxd.escrow_ledger WHERE hold_id = 'seat for fine'",
    "completed but not charged": "DELETE FROM payment.charges",
    "completed but not confirmed": "DELETE FROM email.confirmations",
    "awarded twice": "INSERT INTO loyalty.awards TABLE loyalty.awards",
}
UNDOING = ["SELECT outboxd.escrow_refund('room for fine')", "UPDATE outboxd.saga_log SET action = 'undo'"]


def test_bookings_end_whole_or_not_at_all_through_faults(
    own_postgres, new_database, database, broker, relays
):
    shares = dict.fromkeys([faults.terminate_session, faults.lose_kafka_traffic, faults.crash_postgres], 1)
    plan = Plan(seed=1, bookings=150, faults=3, fault_shares=shares, step_timeout=0.7)
    report = torture_bookings(Servers(database, broker, relays, own_postgres), new_database, plan)
    assert not report.findings, report
    assert report.outcomes.total() > 150
    assert {outcome.split()[0] for outcome in report.outcomes} == {"completed", "compensated"}
    # On a slow machine a booking may time out before it is refused. test_booking_example.py has refusals.
    assert any(setback.endswith("timed out") for setback in report.setbacks), report
    assert len([fate for fate in report.messages if not fate.startswith("calls")]) == 8
    assert report.messages["calls crashed after acting"] > 0


def test_checker_catches_books_broken_on_purpose(database, relays):
    def findings():
        stock = {"flight": {"LH400": 1}, "hotel": {"Astoria": 2}}
        return audit(dict.fromkeys(BOOKING_SERVICES, database), ["declined", "fine"], stock)

    with closing(Schema(database, relays)) as schema:
        schema.install_booking()
        schema.execute("""
            SELECT outboxd.escrow_stock('LH400', 1), outboxd.escrow_stock('Astoria', 2);
            INSERT INTO payment.cards VALUES (1, 500)""")
        for trip, guest in [("declined", 2), ("fine", 1)]:
            schema.execute("SELECT trips.book(%s, %s, 'LH400', 'Astoria', 100)", trip, guest)
            schema.deliver_bookings()
    assert findings() == {}

    for finding, sql in [*SABOTAGE.items(), *(("undone after the pivot", sql) for sql in UNDOING)]:
        database.execute(f"BEGIN; {sql}")
        assert finding in findings(), sql
        database.execute("ROLLBACK")
