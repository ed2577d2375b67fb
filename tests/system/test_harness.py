"""The checks that the other tests lean on can themselves fail."""

import pytest

from harness import Record, Relay, Tally, tally


@pytest.mark.parametrize(
    ("arrived", "expected"),
    [
        ("a0 a2 b1", Tally()),
        ("a0 a2", Tally(lost=1)),
        ("a0 b1 a2 b3", Tally(phantom=1)),
        ("a2 b1 a0", Tally(reordered=1)),
        ("a0 b1 a2 a0", Tally(repeated=1)),
    ],
)
def test_tally_finds_each_kind_of_fault(arrived, expected):
    records = [Record(event[:1], event[1:], [], 0, 0) for event in arrived.encode().split()]
    assert tally(records, 3) == expected


def test_sanitizer_report_fails_a_run_that_exits_0(tmp_path):
    relay = Relay(
        ["sh", "-c", "echo 'ERROR: LeakSanitizer: detected memory leaks' >&2"], tmp_path / "relay", {}
    )
    with pytest.raises(AssertionError, match="sanitizer"):
        relay.wait()
