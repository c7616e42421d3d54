"""What the names of versions tell of their order. Hashes tell nothing, but dates and counters do."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from muniment.model.tiles import TileSource

_NUMBER = re.compile(r"[0-9]+")
_DAY = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}")
_UNORDERED = re.compile(r"^(sha256:)?(?=.*[a-f])[0-9a-f]{7,}$|(?<![0-9])[0-9]{1,2}[-./_][0-9]{1,2}[-./_][0-9]{4}")
"""A hash, or a date whose year comes last."""


def is_later(one: TileSource, other: TileSource) -> bool:
    """Whether it is plainly a later version: the two differ only in their numbers, and its own are higher."""
    own, theirs = one.path or one.version, other.path or other.version
    if not _are_alike(own, theirs):
        return False
    return _numbers(own) > _numbers(theirs)


def latest(last: TileSource, others: Iterable[TileSource]) -> TileSource:
    """The version that was used last, unless one of the others is plainly later."""
    for other in others:
        if is_later(other, last):
            last = other
    return last


def distance(before: str, after: str) -> tuple[int, str] | None:
    """How far apart two versions are, in "days" or in "versions" of a counter. None if they do not tell."""
    if not _are_alike(before, after):
        return None
    first, second = _DAY.search(before), _DAY.search(after)
    if first and second:
        with suppress(ValueError):
            return (date.fromisoformat(second[0]) - date.fromisoformat(first[0])).days, "days"
    if len(_numbers(before)) == 1:
        return _numbers(after)[0] - _numbers(before)[0], "versions"
    return None


def _are_alike(one: str, other: str) -> bool:
    if _UNORDERED.search(one) or _UNORDERED.search(other):
        return False
    return _NUMBER.split(one) == _NUMBER.split(other)


def _numbers(version: str) -> list[int]:
    return [int(digits[:30]) for digits in _NUMBER.findall(version)]
