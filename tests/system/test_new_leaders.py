"""A command that asks where a partition ends outlasts the moment in which its leader is new.

A broker answers so just after a topic is made or a leader is moved, too briefly for a test to aim at.
"""

import json
import re
from dataclasses import dataclass

import pytest

from harness.cursor import CursorOutbox

REFUSALS = {
    "UNKNOWN_TOPIC_OR_PARTITION": 3,
    "LEADER_NOT_AVAILABLE": 5,
    "NOT_LEADER_OR_FOLLOWER": 6,
    "FENCED_LEADER_EPOCH": 74,
    "UNKNOWN_LEADER_EPOCH": 75,
    "OFFSET_NOT_AVAILABLE": 78,
}
# In a ListOffsets reply, old or compact: a topic's only partition, its error code, and no timestamp.
OFFSET_FOUND = re.compile(rb"(\w(?:\0\0\0\x01|\x02)\0{4})\0\0(?=\xff{8})")


@dataclass
class NewLeader:
    code: int = REFUSALS["NOT_LEADER_OR_FOLLOWER"]
    refusals_left: int = 5  # librdkafka tries three times

    def rewrite(self, reply):
        if not self.refusals_left or not OFFSET_FOUND.search(reply):
            return reply
        self.refusals_left -= 1
        return OFFSET_FOUND.sub(lambda found: found[1] + self.code.to_bytes(2, "big"), reply)


@pytest.fixture
def leader(kafka_proxy):
    leader = NewLeader()
    kafka_proxy.on_reply = leader.rewrite
    return leader


@pytest.fixture
def outboxd(relays, kafka_proxy):
    def run(outbox, *arguments, status=0):
        config = relays.write_config(outbox, kafka={"brokers": kafka_proxy.address})
        return relays.finish(*arguments, "-c", config, status=status)

    return run


@pytest.fixture
def cursor(database, broker, relays):
    outbox = CursorOutbox(database, broker, relays)
    outbox.add_series([1])
    outbox.drain("beginning")
    return outbox.config()


@pytest.mark.parametrize("refusal", REFUSALS)
def test_cursor_show(outboxd, cursor, leader, refusal):
    leader.code = REFUSALS[refusal]
    assert json.loads(outboxd(cursor, "cursor", "show", "--json").output)["next_id"] == 2
    assert leader.refusals_left == 0


def test_dlq_list(outboxd, outbox, relays, leader):
    outbox.add("a", "bad", topic="not a name")
    relays.drain(outbox.config(retry={"attempts": 1}))
    assert "not a name" in outboxd(outbox.config(), "dlq", "list", "--json").output
    assert leader.refusals_left == 0


def test_status_of_an_inbox(inbox, broker, kafka_proxy, leader):
    through_proxy = {"kafka": {"brokers": kafka_proxy.address}}
    status = inbox.command("status", "--json", topics=[broker.create_topic()], top_level=through_proxy)
    assert status.wait() == 0, status.output
    assert json.loads(status.output)["inboxes"][0]["lag"] == 0
    assert leader.refusals_left == 0


@pytest.mark.slow
def test_a_refusal_that_lasts_is_named(outboxd, cursor, leader):
    leader.refusals_left = 1_000_000
    assert "Not leader for partition" in outboxd(cursor, "cursor", "show", status=1).log
