"""Links that are narrow, refuse large requests, or deliver a request after its connection has gone."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random
from threading import Event

from harness import wait_until
from services import Direction, KafkaProxy, Proxy
from services.proxy import LateRequest

from .outbox_stage import OutboxStage
from .row_faults import keyless
from .stage import CLAIM_SECONDS
from .table import Row

# What a narrow link has to spare, in bytes a second, once it has carried the writers' events.
NARROW = 600_000
BYTES_PER_EVENT = 200
WIDE_ROW = 8000
LARGEST_REQUEST = 1_000_000
ADD_PARTITIONS = rb"\A....\x00\x18"
# The last byte of the request says whether to commit.
ABORT = KafkaProxy.END_TRANSACTION + rb".*\x00\Z"

# Whether the moment has come, given the requests since the late one. The last has yet to be forwarded.
Moment = Callable[[Sequence[bytes]], bool]


def narrow_kafka_link(stage: OutboxStage, dice: Random) -> None:
    _drain_through(stage, dice, [host.to_kafka for host in stage.hosts], Direction.TO_SERVER)


def narrow_postgres_link(stage: OutboxStage, dice: Random) -> None:
    _drain_through(stage, dice, [host.to_postgres for host in stage.hosts], Direction.TO_CLIENT)


def hang_up_on_large_requests(stage: OutboxStage, dice: Random) -> None:
    stage.catch_up()
    for host in stage.hosts:
        host.to_kafka.largest_request = LARGEST_REQUEST
    good = Row(stage.topics.main, stage.table.new_key("hung-up"))
    stage.table.add(good, good._replace(size=dice.randint(1_100_000, 1_400_000), is_bad=True), good)
    stage.catch_up()
    for host in stage.hosts:
        host.to_kafka.largest_request = None


def deliver_commit_late(stage: OutboxStage, dice: Random) -> None:
    for moment in _moments(stage, dice):
        _deliver_at(stage, KafkaProxy.END_TRANSACTION, moment, "late commits")


def deliver_abort_late(stage: OutboxStage, dice: Random) -> None:
    for moment in _moments(stage, dice):
        _deliver_at(stage, ABORT, moment, "late aborts", keyless(stage))


def deliver_records_late(stage: OutboxStage, dice: Random) -> None:
    _deliver_at(stage, KafkaProxy.PRODUCE, dice.choice(_moments(stage, dice)), "late records")


def deliver_records_much_later(stage: OutboxStage, _dice: Random) -> Iterator[None]:
    """By then their producer may be gone too."""
    late = stage.owner().to_kafka.hold_back(KafkaProxy.PRODUCE)
    _wait_a_while(lambda: late.request)
    yield
    stage.send_past()
    _deliver(stage, late, "late records")


def _drain_through(stage: OutboxStage, dice: Random, proxies: Sequence[Proxy], direction: Direction) -> None:
    """The rows fit in one batch, and need the link for longer than a claim lasts."""
    stage.catch_up()
    rate = NARROW + BYTES_PER_EVENT * stage.workload.events_per_second
    for proxy in proxies:
        proxy.rate[direction] = rate
    keys = [stage.table.new_key("narrow") for _ in range(dice.choice([1, 20]))]
    count = int(dice.uniform(1.5, 2.5) * CLAIM_SECONDS * rate / WIDE_ROW)
    stage.table.add(*(Row(stage.topics.main, key, WIDE_ROW) for key in dice.choices(keys, k=count)))
    stage.catch_up()
    for proxy in proxies:
        del proxy.rate[direction]


def _moments(stage: OutboxStage, dice: Random) -> list[Moment]:
    """Return points in a later transaction. Without transactions there is only the first."""
    number = dice.randint(1, 4)

    def produces(requests: Sequence[bytes]) -> list[bytes]:
        return [request for request in requests if re.match(KafkaProxy.PRODUCE, request, re.DOTALL)]

    def among_the_rows(requests: Sequence[bytes]) -> bool:
        return len(produces(requests)) > number

    def before_the_marker(requests: Sequence[bytes]) -> bool:
        """Adding a partition begins a transaction, if the late request has ended the one with the rows."""
        is_adding = re.match(ADD_PARTITIONS, requests[-1], re.DOTALL)
        return bool(is_adding and stage.topics.markers.encode() in requests[-1] and produces(requests))

    def after_the_marker(requests: Sequence[bytes]) -> bool:
        return any(stage.topics.markers.encode() in request for request in produces(requests[:-1]))

    def before_the_end(requests: Sequence[bytes]) -> bool:
        return bool(produces(requests) and re.match(KafkaProxy.END_TRANSACTION, requests[-1], re.DOTALL))

    if stage.mode.may_repeat:
        return [among_the_rows]
    return [among_the_rows, before_the_marker, after_the_marker, before_the_end]


def _deliver_at(stage: OutboxStage, request: bytes, moment: Moment, feat: str, *provoking: Row) -> None:
    stage.catch_up()
    proxy = stage.owner().to_kafka
    since: list[bytes] = []
    has_come, is_delivered = Event(), Event()

    def lie_in_wait(next_request: bytes) -> None:
        if late.request and not has_come.is_set():
            since.append(next_request)
            if moment(since):
                has_come.set()
                is_delivered.wait(stage.patience)

    late = proxy.hold_back(request)
    proxy.on_request = lie_in_wait
    if provoking:
        stage.table.add(*provoking)
    _wait_a_while(has_come.is_set)
    # What the proxy has forwarded already must land first.
    time.sleep(0.02)
    _deliver(stage, late, feat if has_come.is_set() else f"{feat} at no chosen moment")
    proxy.on_request = lambda _: None
    is_delivered.set()


def _deliver(stage: OutboxStage, late: LateRequest, feat: str) -> None:
    if late.request:
        late.deliver()
        stage.feats[feat] += 1


def _wait_a_while(condition: Callable[[], object]) -> None:
    """The outbox may pass to the other relay, and then it never happens."""
    with suppress(TimeoutError):
        wait_until(condition, "a request", 3 * CLAIM_SECONDS, longest_pause=0.005)
