"""What the names of versions tell of their order. Hashes tell nothing, but dates and counters do."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date

from msgspec.structs import replace

from muniment.model.tiles import TileSource, VersionStep

_NUMBER = re.compile(r"[0-9]+")
_LAST_DAY = re.compile(r"(.*)([0-9]{4}-?[0-9]{2}-?[0-9]{2})[^0-9]*")
"""A date with no time after it. One with a time may be of any hour."""
_MIXED = re.compile(r"[0-9][A-Za-z]+[0-9]")
"""Letters between digits, as in an id or a time. Its last number counts nothing."""
_UNORDERED = re.compile(r"(?i)^(sha256:)?(?=.*[a-f])[0-9a-f]{6,}$|(?<![0-9])[0-9]{1,2}[-./_][0-9]{1,2}[-./_][0-9]{4}")
"""A hash, or a date whose year comes last."""


def label(source: TileSource) -> str:
    """What the user called a version: its file, or what they wrote after the @."""
    return source.path or source.version


def is_later(one: TileSource, other: TileSource) -> bool:
    """Whether it is plainly a later version: the two differ only in their numbers, and its own are higher."""
    return _are_alike(label(one), label(other)) and _numbers(label(one)) > _numbers(label(other))


def rolled_back_to(used: Sequence[TileSource], steps: Sequence[VersionStep]) -> set[TileSource]:
    """Those of a source's versions to which a pass went from one that is plainly later."""
    by_version = {source.version: source for source in used}
    found = set()
    for step in steps:
        if step.name == used[0].name:
            after = by_version[step.after]
            if is_later(by_version.get(step.before) or replace(after, version=step.before), after):
                found.add(after)
    return found


def present(used: Sequence[TileSource], rollbacks: Collection[TileSource]) -> TileSource:
    """Of versions in the order of their runs, the last.

    But one that is plainly older counts only if it once did, or is among the `rollbacks`.
    """
    found = used[0]
    once_present = {found, *rollbacks}
    for source in used:
        if source in once_present or not is_later(found, source):
            found = source
            once_present.add(source)
    return found


def is_next(before: str, after: str) -> bool:
    """Whether their names leave room for no version between: the next day, or a counter that is one higher."""
    if not _are_alike(before, after):
        return False
    old, new = _numbers(before), _numbers(after)
    if old and not _MIXED.search(before) and [*old[:-1], old[-1] + 1] == new:
        return True
    first, second = _LAST_DAY.fullmatch(before), _LAST_DAY.fullmatch(after)
    if first and second and first[1] == second[1]:
        with suppress(ValueError):
            return (date.fromisoformat(second[2]) - date.fromisoformat(first[2])).days == 1
    return False


def _are_alike(one: str, other: str) -> bool:
    if _UNORDERED.search(one) or _UNORDERED.search(other):
        return False
    return _NUMBER.split(one) == _NUMBER.split(other)


def _numbers(version: str) -> list[int]:
    return [int(digits[:30]) for digits in _NUMBER.findall(version)]
