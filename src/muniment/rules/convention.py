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
    usual, other = sum(votes.usual for votes in parts), sum(votes.other for votes in parts)
    doubtful, most, least = sum(votes.doubtful for votes in parts), max(usual, other), min(usual, other)
    if doubtful and (most * _LEAST_SHARE < doubtful or least * _MOST_DISSENT > most):
        example = next(votes.example for votes in parts if votes.example)
        if other or "," not in example or not any(votes.leaning for votes in parts):
            raise AmbiguousError(example, choice)
    return choice.other if other > usual else choice.usual
