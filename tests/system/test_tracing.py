"""The relay's spans, read by OpenTelemetry's own definitions."""

import json
import signal
import socket
import time
from email.utils import formatdate

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness import wait_until
from harness.collector import SAMPLED, TRACE, WRITER, attributes, collecting
from harness.monitor import Monitor
from services.ports import HOST


@pytest.fixture
def collector():
    with collecting() as collector:
        yield collector


def add_traced(outbox, count):
    headers = json.dumps({"traceparent": SAMPLED})
    outbox.database.copy(f"{outbox.table} (key, payload, headers)", (("k", n, headers) for n in range(count)))


def parents(outbox):
    return [record.headers["traceparent"].decode() for record in outbox.records()]


def test_span_links_the_writer_to_the_consumer(relays, outbox, collector):
    untouched = [f"00-{TRACE}-{WRITER}-00", f"00-{'0' * 32}-{WRITER}-01", "nonsense"]
    for parent in [*untouched, SAMPLED]:
        outbox.add("secret", "secret", headers=json.dumps({"traceparent": parent, "tracestate": "a=1"}))
    relays.drain(outbox.config(), tracing=collector.config)

    (span,) = collector.spans()
    assert parents(outbox) == [*untouched, f"00-{TRACE}-{span.span_id.hex()}-01"]
    assert [record.headers["tracestate"] for record in outbox.records()] == [b"a=1"] * 4
    assert (span.trace_id.hex(), span.parent_span_id.hex(), span.trace_state) == (TRACE, WRITER, "a=1")
    assert (span.name, span.kind) == (f"send {outbox.topic}", Span.SPAN_KIND_PRODUCER)
    sent_at = outbox.records()[3].timestamp
    assert span.start_time_unix_nano // 10**6 <= sent_at <= span.end_time_unix_nano // 10**6
    assert attributes(span) == {
        "messaging.system": "kafka",
        "messaging.operation.name": "send",
        "messaging.operation.type": "send",
        "messaging.destination.name": outbox.topic,
        "messaging.destination.partition.id": "0",
        "messaging.kafka.offset": 3,
        "messaging.message.id": "4",
        "outboxd.outbox": outbox.table,
    }
    assert b"secret" not in collector.requests[0][2]


def test_header_passes_through_when_tracing_is_off(relays, outbox):
    add_traced(outbox, 1)
    relays.drain(outbox.config())
    assert parents(outbox) == [SAMPLED]


def test_dead_letter_has_a_failed_span(relays, outbox, collector):
    outbox.add("k", "x" * 2_000_000, headers=json.dumps({"traceparent": SAMPLED}))
    relays.drain(outbox.config(), tracing=collector.config)
    spans = collector.spans()
    assert [attributes(span)["error.type"] for span in spans] == ["refused", "dead_lettered"]
    assert {span.status.code for span in spans} == {Status.STATUS_CODE_ERROR}


def test_spans_wait_for_a_collector_that_is_busy(relays, outbox, collector):
    collector.refusals = [503, 429]
    add_traced(outbox, 300)
    relay = relays.start(outbox.config(), tracing=collector.config)
    wait_until(lambda: len(collector.spans()) >= 300, "the spans")
    assert [f"00-{TRACE}-{span.span_id.hex()}-01" for span in collector.spans()] == parents(outbox)
    assert len(set(parents(outbox))) == 300
    assert relay.logged("cannot export spans.*429")
    assert not relay.logged("hunter2")


@pytest.mark.parametrize("rejected", ["2", 2])
def test_spans_that_the_collector_rejects_count_as_dropped(relays, outbox, collector, rejected):
    collector.reply = {"partialSuccess": {"rejectedSpans": rejected, "errorMessage": "too old"}}
    add_traced(outbox, 5)
    monitor = Monitor()
    relay = relays.start(outbox.config(), tracing=collector.config, http=monitor.config)
    wait_until(lambda: "outboxd_spans_dropped_total 2\n" in monitor.request("/metrics")[1], "the count")
    assert "outboxd_spans_exported_total 3\n" in monitor.request("/metrics")[1]
    assert relay.logged("rejected 2 of the spans: too old")


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_collector_is_left_alone_for_as_long_as_it_asks(relays, outbox, collector, form):
    until = int(time.time()) + 3
    collector.refusals = [429]
    collector.retry_after = "1" if form == "seconds" else formatdate(until, usegmt=True)
    add_traced(outbox, 1)
    relays.start(outbox.config(), tracing=collector.config)
    wait_until(collector.spans, "the span")
    refused, taken = collector.arrivals
    assert taken >= (refused + 1 if form == "seconds" else until)


def test_long_retry_after_does_not_hold_up_the_exit(relays, outbox, collector):
    collector.refusals, collector.retry_after = [503], "9" * 18
    add_traced(outbox, 300)
    relay = relays.start(outbox.config(), tracing=collector.config)
    relay.wait_for_log("cannot export spans")
    relay.stop()
    assert len(collector.arrivals) == 1


def test_stop_during_a_request_still_sends_the_spans_behind_it(relays, outbox, collector):
    collector.may_answer.clear()
    add_traced(outbox, 1)
    relay = relays.start(outbox.config(), tracing=collector.config)
    wait_until(collector.spans, "the first request")
    add_traced(outbox, 1)
    outbox.wait_until_drained()
    relay.send(signal.SIGTERM)
    sessions = "SELECT pid FROM pg_stat_activity WHERE usename = %s"
    wait_until(lambda: not outbox.database.column(sessions, outbox.database.role), "the worker to finish")
    collector.may_answer.set()
    assert relay.wait() == 0
    assert len(collector.spans()) == 2


def test_silent_collector_holds_up_neither_events_nor_the_exit(relays, outbox):
    add_traced(outbox, 10_000)
    monitor = Monitor()
    with socket.create_server((HOST, 0)) as silent:
        endpoint = f"http://{HOST}:{silent.getsockname()[1]}"
        relay = relays.start(outbox.config(), tracing={"otlp_endpoint": endpoint}, http=monitor.config)
        monitor.wait_for(published=10_000)
        untraced = parents(outbox).count(SAMPLED)
        assert untraced > 0
        assert f"outboxd_spans_dropped_total {untraced}\n" in monitor.request("/metrics")[1]
        relay.stop()
