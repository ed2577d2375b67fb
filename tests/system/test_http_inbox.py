"""An inbox with `url`."""

import json
import ssl
import threading
import time
import uuid
from contextlib import ExitStack, closing
from urllib.parse import unquote_to_bytes

import psycopg
import pytest

from harness import wait_until
from harness.endpoint import scripted
from harness.inbox import Inbox
from services import self_signed

OK = (200, b"", {})


class Posting(Inbox):
    def __init__(self, *arguments):
        super().__init__(*arguments, partitions=1)
        self.requests = []
        self.answer = lambda _: OK
        self.url = None

    def take(self, request):
        self.requests.append(request)
        return self.answer(request)

    def config(self, **keys):
        return super().config(**{"handler": None, "url": self.url, **keys})

    def bodies(self):
        return [request.body for request in self.requests]

    def wait_for_posts(self, count):
        wait_until(lambda: len(self.requests) >= count, f"{count} requests")

    def letters(self):
        return [record.value for record in self._broker.records(self.dead_letter_topic)]

    def send(self, *pairs):
        self.produce(*({"key": key, "value": value} for key, value in pairs))


@pytest.fixture
def inbox(database, broker, relays):
    inbox = Posting(database, broker, relays)
    inbox.install()
    with closing(scripted(inbox.take)) as endpoint:
        inbox.url = f"{endpoint.url}/events"
        yield inbox


def test_a_records_text_stays_text(inbox):
    nasty = b" a\r\nX-Injected: 1\0\xff%41 "
    trace = b"00-" + b"1" * 32 + b"-" + b"2" * 16 + b"-01"
    headers = [
        ("a b:\r\n", nasty),
        ("Authorization", b"theirs"),
        ("traceparent", trace),
        ("content-type", nasty),
    ]
    inbox.produce({"key": nasty, "value": b"\0\xff", "headers": headers}, {"key": nasty, "value": None})
    relay = inbox.drain(headers={"Authorization": "Bearer s3cret"})
    first, tombstone = inbox.requests
    assert (first.path, first.body, tombstone.headers["Outboxd-Tombstone"]) == ("/events", b"\0\xff", "true")
    assert unquote_to_bytes(first.headers["Outboxd-Key"]) == nasty
    assert unquote_to_bytes(first.headers["Outboxd-Header-a%20b%3A%0D%0A"]) == nasty
    assert first.headers.get_all("Authorization") == ["Bearer s3cret"]
    assert (first.headers["traceparent"], first.headers["X-Injected"]) == (trace.decode(), None)
    assert first.headers["Idempotency-Key"] != tombstone.headers["Idempotency-Key"]
    assert "s3cret" not in relay.log


def test_calls_overlap_across_keys_with_no_transaction_open(inbox, database):
    release = threading.Event()
    inbox.answer = lambda _: release.wait(30) and OK
    inbox.send(*((b"k%d" % (n % 10), b"%d" % n) for n in range(300)))
    relay = inbox.start(concurrency=4, claim_timeout="1s")
    inbox.wait_for_posts(4)
    database.wait_for_seconds(1.5, longest_transaction=1)
    assert sorted(inbox.bodies()) == [b"0", b"1", b"2", b"3"]
    release.set()
    inbox.wait_for_posts(300)
    relay.stop()
    inbox.drain()
    assert sorted(map(int, inbox.bodies()), key=lambda n: n % 10) == sorted(range(300), key=lambda n: n % 10)


def test_a_repeat_is_not_posted_and_a_namesake_is(inbox):
    def event(source, value):
        return {"value": value, "headers": [("id", b"1"), ("outboxd.source", source)]}

    inbox.produce(*[event(b"a:stored", b"x")] * 3, event(b"b:stored", b"x"), event(b"a:stored", b"y"))
    inbox.drain()
    inbox.produce(event(b"a:stored", b"x"))
    inbox.drain()
    assert sorted(inbox.bodies()) == [b"x", b"x", b"y"]
    assert len({request.headers["Idempotency-Key"] for request in inbox.requests}) == 3


def test_outages_and_stops_dead_letter_nothing(inbox):
    script = [408, 429, 502, 503, 504, "hang", "crash", 401, 403, 404, 405, 204]
    times = []

    def answer(request):
        times.append(time.monotonic())
        status = script.pop(0) if request.body == b"1" else 200
        time.sleep(1 if status == "hang" else 0)
        return int(status), b"", {"Retry-After": "1"} if status == 429 else {}

    inbox.answer = answer
    inbox.send((b"k", b"1"), (b"k", b"2"))
    relay = inbox.drain(timeout="900ms", retry={"attempts": 1, "initial": "10ms", "max": "50ms"})
    assert (inbox.bodies(), inbox.letters()) == ([b"1"] * 12 + [b"2"], [])
    assert len({request.headers["Idempotency-Key"] for request in inbox.requests[:12]}) == 1
    assert times[2] - times[1] >= 1
    assert relay.logged("status 401")


def test_a_404_stops_the_other_keys_too(inbox):
    inbox.answer = lambda request: (404, b"", {}) if request.body == b"1" else OK
    inbox.send((b"a", b"1"))
    inbox.start().wait_for_log("status 404")
    inbox.send((b"b", b"2"))
    inbox.wait_for_posts(len(inbox.requests) + 5)
    assert set(inbox.bodies()) == {b"1"}
    inbox.answer = lambda _: OK
    wait_until(lambda: b"2" in inbox.bodies(), "the other key")


@pytest.mark.parametrize("status", [307, 409, 500])
def test_any_other_status_makes_a_letter_that_is_posted_again(inbox, status):
    inbox.answer = lambda request: (status, b"", {"Location": "/elsewhere"}) if request.body == b"1" else OK
    inbox.send((b"k", b"1"), (b"k", b"2"))
    inbox.drain()
    assert (inbox.bodies(), inbox.letters()) == ([b"1"] * 3 + [b"2"], [b"1"])
    assert inbox.command("dlq", "replay", "--all").wait() == 1
    inbox.answer = lambda _: OK
    assert inbox.command("dlq", "replay", "--all").wait() == 0
    tries = [(each.path, each.headers["Idempotency-Key"]) for each in inbox.requests if each.body == b"1"]
    assert tries == [("/events", tries[0][1])] * 5


def test_after_a_crash_only_the_unanswered_call_is_repeated(inbox, database):
    release = threading.Event()
    inbox.answer = lambda request: (request.body != b"1" or release.wait(30)) and OK
    inbox.send((b"a", b"1"), (b"b", b"2"))
    relay = inbox.start()
    wait_until(lambda: database.value("SELECT count(*) FROM outboxd.inbox"), "the second to be stored")
    relay.kill()
    release.set()
    inbox.drain(group=f"{inbox.group}-again")
    assert sorted(inbox.bodies()) == [b"1", b"1", b"2"]
    assert len({request.headers["Idempotency-Key"] for request in inbox.requests}) == 2


def test_tls_and_a_check_that_posts_nothing(inbox, tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    keys = {"ca_file": str(certificate), "certificate_file": str(certificate), "key_file": str(key)}
    inbox.send((b"k", b"1"))
    with ExitStack() as cleanup:
        url = cleanup.enter_context(closing(scripted(inbox.take, tls))).url
        assert inbox.command("check", url=url).wait() == 1
        assert inbox.command("check", url=url, tls=keys).wait() == 0
        assert inbox.command("status", url=url, tls=keys).wait() == 0
        assert inbox.requests == []
        inbox.drain(url=url, tls=keys)
    assert inbox.bodies() == [b"1"]


def command(undoes=None, **members):
    action = {"action": "undo", "undoes": undoes["command_id"]} if undoes else {"action": "do"}
    return {"command_id": str(uuid.uuid4()), "saga_id": "trip", "reply_to": "replies", **action, **members}


@pytest.fixture
def play(inbox, database):
    """Give the inbox these commands, and return which were posted and what was replied."""

    def run(*commands):
        def answer(request):
            given = json.loads(request.body)
            assert request.headers["Idempotency-Key"] == given["command_id"]
            return given.get("status", 200), given.get("body", "").encode(), {}

        inbox.answer = answer
        inbox.send(*((b"trip", json.dumps(each).encode()) for each in commands))
        inbox.drain(saga=True)
        ids = [each["command_id"] for each in commands]
        replies = database.column("SELECT payload FROM outboxd.outbox ORDER BY id")
        posted = [ids.index(json.loads(body)["command_id"]) for body in inbox.bodies()]
        return posted, [(ids.index(each["command_id"]), each["ok"], each["result"]) for each in replies]

    return run


def test_a_saga_gets_answers_and_a_repeat_the_stored_one(play):
    paid, declined = command(body='{"charge": 1}'), command(status=402, body='{"error": "declined"}')
    posted, replies = play(
        paid, declined, paid, command(status=409), command(status=201, body="fine"), command(declined)
    )
    assert posted == [0, 1, 3, 4]
    assert replies == [
        (0, True, {"charge": 1}),
        (1, False, {"error": "declined"}),
        (0, True, {"charge": 1}),
        (3, False, {"error": "status 409"}),
        (4, True, None),
        (5, True, None),
    ]


def test_a_do_of_unknown_outcome_is_undone_and_never_posted_afterwards(play, inbox):
    do = command(status=500)
    posted, replies = play(do, command(do, status=422), command(do), {**do, "status": 200}, command(do))
    assert posted == [0, 0, 0, 1, 2]
    assert [(number, ok) for number, ok, _ in replies] == [(1, False), (2, True), (4, True)]
    assert inbox.command("dlq", "replay", "--all", saga=True).wait() == 0
    assert len(inbox.requests) == 5


def test_a_do_behind_its_undo_or_withdrawn_is_refused_unposted(play, inbox):
    do = command()
    inbox.send((b"trip", b"no command"))
    posted, replies = play(command(do), do, command(withdrawn=True))
    assert posted == []
    assert [(number, ok) for number, ok, _ in replies] == [(0, True), (1, False), (2, False)]
    assert inbox.letters() == [b"no command"]


def test_a_claim_refuses_another_request(schema):
    def claim(fingerprint):
        return schema.value(
            "SELECT fresh FROM outboxd.inbox_claim('c', 'k', fingerprint => %s::text)", fingerprint
        )

    assert [claim("a"), claim("a"), claim(None)] == [True, False, False]
    with pytest.raises(psycopg.Error, match="another request") as refusal:
        claim("b")
    assert refusal.value.sqlstate == "OB003"


def test_a_sagas_end_is_announced_as_it_was_defined_at_its_start(schema):
    define = """SELECT outboxd.saga_define('s', '[{"name": "a", "topic": "a"}]', announce_to => %s::text)"""
    for topic, trip, ok in (None, "quiet", True), ("ends", "good", True), ("ends", "bad", False):
        schema.execute(define, topic)
        schema.call("saga_start", "s", trip)
        schema.execute(define, "other")
        [sent] = schema.take()
        schema.call("saga_reply", sent.payload["command_id"], ok, {"error": "no"})
        expected = [(topic, trip, "completed" if ok else "compensated")] if topic else []
        assert [(each.topic, each.key, each.payload["state"]) for each in schema.take()] == expected
