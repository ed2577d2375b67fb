"""The torture's checker, on made-up histories: what it must let pass, and what it must not."""

import pytest

from harness import Record
from torture import Event, Reading, check

ONE, TWO = Event("t", b"k", 1, b"one"), Event("t", b"k", 2, b"two")
BAD = ONE._replace(payload=b"bad", is_bad=True)
# What row 1 held until an update made it ONE.
REPLACED, MENDED_AWAY = ONE._replace(payload=b"replaced", is_owed=False), BAD._replace(is_owed=False)
ELSEWHERE = ONE._replace(partition=1)


def reading(*events, topic="t", **options):
    return Reading(
        topic, [Record(each.key, each.payload, [], each.partition or 0, 0) for each in events], **options
    )


CASES = {
    "all once": ([ONE, TWO], [reading(ONE, TWO)], [], {}),
    "nothing arrives": ([ONE, TWO], [], [], {"lost": 2}),
    "turned round": ([ONE, TWO], [reading(TWO, ONE)], [], {"reordered": 1}),
    "a repeat has no place": ([ONE, TWO], [reading(ONE, TWO, ONE)], [], {"repeated": 1}),
    "rolled back": ([ONE], [reading(ONE, TWO)], [], {"phantom": 1}),
    "wrong topic": ([ONE], [reading(ONE, topic="other")], [], {"phantom": 1, "lost": 1}),
    "wrong key": ([ONE], [reading(ONE._replace(key=b"other"))], [], {"phantom": 1, "lost": 1}),
    "wrong partition": ([ELSEWHERE], [reading(ONE)], [], {"phantom": 1, "lost": 1}),
    "dead letter": ([BAD, TWO], [reading(TWO)], [b"bad"], {}),
    "no dead letter": ([BAD], [], [], {"lost": 1}),
    "two dead letters": ([BAD], [], [b"bad", b"bad"], {"repeated": 1}),
    "bad row delivered": ([BAD], [reading(BAD)], [], {"phantom": 1, "lost": 1}),
    "good row dead-lettered": ([ONE], [], [b"one"], {"blamed": 1}),
    "letter of no row": ([], [], [b"one"], {"phantom": 1}),
    "updated before it went": ([REPLACED, ONE, TWO], [reading(ONE, TWO)], [], {}),
    "updated after it went": ([REPLACED, ONE, TWO], [reading(REPLACED, TWO, ONE)], [], {}),
    "update never goes": ([REPLACED, ONE], [reading(REPLACED)], [], {"lost": 1}),
    "old content twice": ([REPLACED, ONE], [reading(REPLACED, REPLACED, ONE)], [], {"repeated": 1}),
    "mended and overtaken": ([MENDED_AWAY, ONE, TWO], [reading(TWO, ONE)], [], {"reordered": 1}),
    "mended after its letter": ([MENDED_AWAY, ONE, TWO], [reading(TWO, ONE)], [b"bad"], {}),
    "pending again": ([ONE, ONE], [reading(ONE, ONE)], [], {}),
    "pending again in vain": ([ONE, ONE], [reading(ONE)], [], {"lost": 1}),
    "two partitions at once": ([ELSEWHERE, TWO], [reading(TWO, ELSEWHERE)], [], {}),
    "before its partition": ([ELSEWHERE, TWO], [reading(TWO), reading(ELSEWHERE)], [], {"reordered": 1}),
    "in the old topic and the new": ([ONE], [reading(ONE), reading(ONE)], [], {"repeated": 1}),
    "turned round in a new topic": (
        [ONE, TWO],
        [reading(TWO, ONE, is_repartitioned=True)],
        [],
        {"reordered": 1},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_checker_finds_exactly_what_is_wrong(case):
    committed, readings, letters, expected = CASES[case]
    assert check(committed, readings, letters).counts == expected
