"""The seeded order of the faults."""

from collections.abc import Mapping
from random import Random
from typing import TypeVar

T = TypeVar("T")


def schedule(shares: Mapping[T, int], count: int, dice: Random) -> list[T]:
    """Deal from shuffled decks rather than draw, so that no seed skips the rare faults or piles them up."""
    dealt = dice.sample(list(shares), len(shares))
    deck = [fault for fault, share in shares.items() for _ in range(share - 1)]
    while len(dealt) < count:
        dealt += dice.sample(deck, len(deck))
        deck = [fault for fault, share in shares.items() for _ in range(share)]
    return dice.sample(dealt[:count], count)
