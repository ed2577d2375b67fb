"""Escrow: holds, their expiry, and races for them."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event as Flag

import psycopg
import pytest

from harness.schema import Schema, rejected


def make_overdue(schema: Schema) -> None:
    schema.execute("UPDATE outboxd.escrow_ledger SET expires_at = expires_at - interval '15 minutes'")


def test_stock_that_a_returning_hold_would_overflow_is_refused(schema: Schema) -> None:
    most = 2**63 - 1
    schema.call("escrow_stock", "air", most)
    schema.call("escrow_reserve", "breath", "air", 1)
    with rejected("beyond a bigint"):
        schema.call("escrow_stock", "air", 1)
    make_overdue(schema)
    schema.run_timers()
    assert schema.call("escrow_available", "air") == most


def test_each_call_does_the_same_once_or_repeated(schema: Schema) -> None:
    # What the call answers, and what is then available of 10, for a hold of 3.
    stories = [
        [("reserve", True, 7), ("commit", True, 7), ("release", False, 7), ("reserve", True, 7)],
        [("reserve", True, 7), ("commit", True, 7), ("refund", "", 10), ("commit", False, 10)],
        [("reserve", True, 7), ("release", True, 10), ("commit", False, 10), ("reserve", False, 10)],
        [("reserve", True, 7), ("refund", "", 10), ("reserve", False, 10)],
        [("release", True, 10), ("reserve", False, 10), ("commit", False, 10)],
        [("refund", "", 10), ("reserve", False, 10)],
        [("commit", False, 10), ("reserve", True, 7)],
    ]
    for number, story in enumerate(stories):
        name = f"story {number}"
        schema.call("escrow_stock", name, 4)
        schema.call("escrow_stock", name, 6)
        for call, answer, available in story:
            for _ in range(2):
                said = schema.call(f"escrow_{call}", name, *([name, 3] if call == "reserve" else []))
                assert (said, schema.call("escrow_available", name)) == (answer, available), (name, call)


def test_an_expired_hold_is_returned_once_with_or_without_the_timers(schema: Schema) -> None:
    names = ["timers", "reserve", "commit", "release", "refund"]
    for name in names:
        schema.call("escrow_stock", name, 2)
        assert schema.call("escrow_reserve", name, name, 2)
        assert not schema.call("escrow_reserve", f"next {name}", name, 1)
    make_overdue(schema)
    assert [schema.call("escrow_available", name) for name in names] == [2] * 5
    assert schema.column("SELECT DISTINCT state FROM outboxd.escrow_holds") == ["expired"]

    assert schema.call("escrow_reserve", "next reserve", "reserve", 2)
    assert not schema.call("escrow_commit", "commit")
    assert schema.call("escrow_release", "release")
    schema.call("escrow_refund", "refund")
    assert schema.call("run_timers") == 1
    for name in names:
        schema.call("escrow_refund", name)
        assert not schema.call("escrow_reserve", name, name, 2)
    assert [schema.call("escrow_available", name) for name in names] == [2, 0, 2, 2, 2]


def test_a_commit_that_waits_past_the_expiry_is_no_sale(schema: Schema) -> None:
    schema.call("escrow_stock", "seat", 1)
    schema.call("escrow_reserve", "h", "seat", 1)
    other = schema.begin("SELECT outboxd.escrow_stock('seat', 0)")
    commit = schema.blocked("SELECT outboxd.escrow_commit('h')")
    other.execute("UPDATE outboxd.escrow_ledger SET expires_at = clock_timestamp()")
    other.commit()
    assert commit.result() is False


def test_a_release_and_its_reserve_may_cross_either_way(schema: Schema) -> None:
    schema.call("escrow_stock", "seat", 1)
    reserve, release = "SELECT outboxd.escrow_reserve(%s, 'seat', 1)", "SELECT outboxd.escrow_release(%s)"
    for hold, first, second, answer in [("a", reserve, release, True), ("b", release, reserve, False)]:
        session, waiter = schema.begin(first, hold), schema.blocked(second, hold)
        session.commit()
        assert waiter.result() is answer
        assert schema.call("escrow_available", "seat") == 1


def test_an_old_snapshot_cannot_sell_a_released_hold(schema: Schema) -> None:
    schema.call("escrow_stock", "seat", 1)
    schema.call("escrow_reserve", "h", "seat", 1)
    old = schema.begin("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TABLE outboxd.escrow_holds")
    schema.call("escrow_release", "h")
    with pytest.raises(psycopg.errors.SerializationFailure):
        old.execute("SELECT outboxd.escrow_commit('h')")


def test_a_bad_argument_is_named(schema: Schema) -> None:
    schema.execute("SELECT outboxd.escrow_stock('seat', 5), outboxd.escrow_stock('room', 0)")
    schema.call("escrow_reserve", "h", "seat", 1)
    for call, message in {
        "stock('seat', -1)": "quantity must be zero or more, not -1",
        "stock('', 1)": "resource must be",
        "available('saet')": "there is no resource 'saet'",
        "reserve('x', 'saet', 1)": "there is no resource 'saet'",
        "reserve('x', 'seat', -2)": "quantity must be positive, not -2",
        "reserve('x', 'seat', NULL)": "quantity must be positive, not null",
        "reserve('x', 'seat', 1, '0')": "ttl must be positive",
        "reserve(repeat('x', 1001), 'seat', 1)": "hold_id must be",
        "reserve('h', 'seat', 2)": "hold_id 'h' is already used for 1 of 'seat'",
        "reserve('h', 'room', 1)": "hold_id 'h' is already used for 1 of 'seat'",
        "commit(NULL)": "hold_id must be",
        "release(NULL)": "hold_id must be",
    }.items():
        with rejected(message):
            schema.execute(f"SELECT outboxd.escrow_{call}")


def test_32_clients_racing_for_1000_seats_with_expiry_sell_each_once(schema: Schema) -> None:
    schema.call("escrow_stock", "seat", 1000)
    sold_out = Flag()
    sales: list[int] = []

    def connect() -> psycopg.Connection:
        return psycopg.connect(schema.database.url, autocommit=True, options="-c synchronous_commit=off")

    def shop(seed: int) -> Counter[str]:
        chance, tally = random.Random(seed), Counter()
        with connect() as session:
            while sum(sales) < 1000 and not sold_out.is_set():
                tally["reserves"] += 1
                hold, seats = f"{seed}-{tally['reserves']}", chance.choice([1, 1, 2])
                reserve = "SELECT outboxd.escrow_reserve(%s, 'seat', %s, %s * interval '1 ms')"
                if not session.execute(reserve, [hold, seats, chance.choice([1, 20, 100, 1000])]).fetchone()[
                    0
                ]:
                    tally["refused"] += 1
                elif (
                    call := chance.choice(["commit", "commit", "commit", "release", "abandon"])
                ) == "abandon":
                    tally[call] += 1
                else:
                    answer = session.execute(f"SELECT outboxd.escrow_{call}(%s)", [hold]).fetchone()[0]
                    tally[f"{call} {answer}"] += 1
                    if call == "commit" and answer:
                        sales.append(seats)
        return tally

    def drive_timers() -> int:
        expired = 0
        with connect() as session:
            while not sold_out.wait(0.002):
                expired += session.execute("SELECT outboxd.run_timers(10)").fetchone()[0]
        return expired

    # A deadlock would be raised in one of the threads.
    began = time.monotonic()
    with ThreadPoolExecutor(34) as threads:
        timers = [threads.submit(drive_timers) for _ in range(2)]
        try:
            tally = sum(threads.map(shop, range(32)), Counter())
        finally:
            sold_out.set()
    states = dict(schema.execute("SELECT state, sum(quantity)::int FROM outboxd.escrow_holds GROUP BY 1"))
    by_timers = sum(timer.result() for timer in timers)
    print(
        f"{time.monotonic() - began:.1f} s; calls {dict(tally)}; seats {states}; timers expired {by_timers}"
    )

    assert sum(sales) == states["committed"] == 1000
    assert schema.call("escrow_available", "seat") == 0
    assert tally["commit False"] > 0
    assert "held" not in states
