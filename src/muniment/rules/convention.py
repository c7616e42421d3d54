"""A column's convention (decimal point or comma, month or day first) is settled by its own cells, or not at all."""

from collections.abc import Iterable
from typing import NamedTuple

from muniment.support.errors import InputError

_LEAST_SHARE = 20
"""Cells that settle it must be at least one in this many of the doubtful ones: a lone typing slip settles nothing."""
_MOST_DISSENT = 10


class Choice(NamedTuple):
    usual: str
    other: str
    advice: str


class Votes(NamedTuple):
    usual: int = 0
    other: int = 0
    doubtful: int = 0
    example: str | None = None
    leaning: int = 0
    """Cells that favour the usual convention when nothing speaks against it."""


class AmbiguousError(InputError):
    def __init__(self, example: str, choice: Choice) -> None:
        super().__init__(
            f'"{example}" can be read two ways, and the rest of its column does not settle it.', choice.advice
        )
        self.example = example


def decide(ballots: Iterable[Votes], choice: Choice) -> str:
    """The convention that the votes of a column's parts show. Raises AmbiguousError if they leave it open."""
    parts = list(ballots)
    usual = sum(votes.usual for votes in parts)
    other = sum(votes.other for votes in parts)
    doubtful = sum(votes.doubtful for votes in parts)
    most, least = max(usual, other), min(usual, other)
    too_few = most * _LEAST_SHARE < doubtful
    disputed = least * _MOST_DISSENT > most
    if doubtful and (too_few or disputed):
        example = next(votes.example for votes in parts if votes.example)
        leans_to_usual = not other and "," in example and any(votes.leaning for votes in parts)
        if not leans_to_usual:
            raise AmbiguousError(example, choice)
    if other > usual:
        return choice.other
    return choice.usual
