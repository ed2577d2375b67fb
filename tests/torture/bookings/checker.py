"""Compares what the sagas say with what each service has in its own tables."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from harness import Database

# For each service with an escrow: what it sells, and how many of each resource it was stocked with.
GOODS = {"flight": "seat", "hotel": "room"}
Stock = Mapping[str, Mapping[str, int]]
Finding = tuple[str, Collection[str]]

_TRIPS_HOLDING = """
    SELECT split_part(hold_id, ' for ', 2) FROM outboxd.escrow_holds
    WHERE starts_with(hold_id, %s) AND state = ANY(%s)"""


def audit(databases: Mapping[str, Database], booked: Collection[str], stock: Stock) -> dict[str, list[str]]:
    """Return each promise that was broken, with the trips or resources that show it."""
    findings = _findings(databases, set(booked), stock)
    return {what: sorted(culprits) for what, culprits in findings if culprits}


def _findings(databases: Mapping[str, Database], booked: set[str], stock: Stock) -> Iterator[Finding]:
    trips = databases["trips"]
    completed, compensated = (
        set(trips.column("SELECT saga_id FROM outboxd.sagas WHERE state = %s", state))
        for state in ("completed", "compensated")
    )
    yield "unfinished", booked - completed - compensated

    for what, service, table in [
        ("charged", "payment", "charges"),
        ("confirmed", "email", "confirmations"),
        ("awarded", "loyalty", "awards"),
    ]:
        times = Counter(databases[service].column(f"SELECT trip FROM {service}.{table}"))
        yield f"{what} twice", [trip for trip, count in times.items() if count > 1]
        yield f"{what} but not completed", times.keys() - completed
        yield f"completed but not {what}", completed - times.keys()

    charged = set(databases["payment"].column("SELECT trip FROM payment.charges"))
    undone = set(trips.column("SELECT saga_id FROM outboxd.saga_timeline WHERE action = 'undo'"))
    for service, good in GOODS.items():
        escrow = databases[service]
        undone.update(escrow.column(_TRIPS_HOLDING, good, ["released", "refunded"]))
        sold = set(escrow.column(_TRIPS_HOLDING, good, ["committed"]))
        held = set(escrow.column(_TRIPS_HOLDING, good, ["held"]))
        yield f"charged without a {good}", charged - sold
        yield f"{good} stranded", held | (sold - completed)
        surplus = {name: _accounted_for(escrow, name) - count for name, count in stock[service].items()}
        yield f"{good} sold twice", [name for name, count in surplus.items() if count > 0]
        yield f"{good} vanished", [name for name, count in surplus.items() if count < 0]
    yield "undone after the pivot", undone & charged


def _accounted_for(escrow: Database, resource: str) -> int:
    """Return how many are taken or still on sale."""
    taken = """
        SELECT coalesce(sum(quantity), 0) FROM outboxd.escrow_holds
        WHERE resource = %s AND state IN ('held', 'committed')"""
    on_sale = escrow.value("SELECT outboxd.escrow_available(%s)", resource)
    return int(escrow.value(taken, resource) + max(on_sale, 0))
