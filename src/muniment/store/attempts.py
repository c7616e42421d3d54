"""The attempts on a store's sources. They are kept beside the ledger, so a night without news adds no run.

Each build adds one numbered object. Every so often one also repeats the last attempt on every other source, so a reader
never goes further back than that, however many nights there have been.
"""

import logging
from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from muniment.model.attempts import Attempt
from muniment.model.canonical import Frozen
from muniment.store.folder import ENTRY
from muniment.store.objects import Objects

_FOLDER = "attempts"
_SUMMARY_EVERY = 32


class _Entry(Frozen, frozen=True):
    attempts: tuple[Attempt, ...]
    earlier: tuple[Attempt, ...] | None = None
    """The last attempt before these on each other source."""


class Attempts:
    """Reads and adds to the record of attempts."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def add(self, attempts: Sequence[Attempt]) -> None:
        """Raises StoreError if the store cannot be written."""
        number = self._last_number() + 1
        while not self._objects.create(_key(number), msgspec.json.encode(self._entry(number, attempts))):
            number += 1

    def latest(self, sources: Collection[str]) -> dict[str, Attempt]:
        """The last attempt on each of these sources that has had one."""
        wanted, found = set(sources), dict[str, Attempt]()
        if not wanted:
            return found
        for attempt in self._back_from(self._last_number()):
            found |= dict.fromkeys(wanted.intersection(attempt.sources) - found.keys(), attempt)
            if len(found) == len(wanted):
                break
        return found

    def every(self) -> Iterator[Attempt]:
        """Oldest first."""
        for name in self._names():
            if entry := self._read(f"{_FOLDER}/{name}"):
                yield from entry.attempts

    def copy_to(self, other: "Attempts") -> None:
        """Give another store the attempts that it lacks."""
        for name in sorted(set(self._names()) - set(other._names())):
            with self._objects.open(f"{_FOLDER}/{name}") as file:
                other._objects.create(f"{_FOLDER}/{name}", file.read())

    def _entry(self, number: int, attempts: Sequence[Attempt]) -> _Entry:
        if number % _SUMMARY_EVERY:
            return _Entry(tuple(attempts))
        covered = {source for attempt in attempts for source in attempt.sources}
        earlier = []
        for attempt in self._back_from(number - 1):
            if sources := tuple(source for source in attempt.sources if source not in covered):
                earlier.append(replace(attempt, sources=sources))
                covered.update(sources)
        return _Entry(tuple(attempts), tuple(earlier))

    def _back_from(self, last: int) -> Iterator[Attempt]:
        """Newest first, and as far as is needed to meet every source."""
        for number in range(last, 0, -1):
            if entry := self._read(_key(number)):
                yield from entry.attempts
                if entry.earlier is not None:
                    yield from entry.earlier
                    return

    def _read(self, key: str) -> _Entry | None:
        try:
            with self._objects.open(key) as file:
                return msgspec.json.decode(file.read(), type=_Entry)
        except FileNotFoundError:
            return None
        except msgspec.MsgspecError:
            problem = f"{self._objects.location}/{key} is damaged, so the attempts in it are passed over."
            logging.getLogger("muniment").warning("warning: %s Restore it from a copy, or delete it.", problem)
            return None

    def _last_number(self) -> int:
        return int((self._objects.last(_FOLDER) or "0").removesuffix(".json"))

    def _names(self) -> list[str]:
        return sorted(filter(ENTRY.fullmatch, self._objects.names(_FOLDER)))


def _key(number: int) -> str:
    return f"{_FOLDER}/{number:012d}.json"
