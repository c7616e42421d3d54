"""The ledger: numbered entries, each written once, that are the leaves of a Merkle log.

An entry's envelope carries the tree as it stood before it and the root after it. So an append reads one entry, and a
reader can tell a damaged entry without reading the others.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from muniment.errors import DamageError, StoreError
from muniment.model.canonical import canonical
from muniment.model.runs import Run
from muniment.store import merkle
from muniment.store.folder import Folder

FORMAT = 1
_NAME = re.compile(r"([0-9]{12})\.json")


class Entry(NamedTuple):
    run: Run
    before: list[bytes]
    after: list[bytes]

    @property
    def root(self) -> str:
        return merkle.root_of_peaks(self.after).hex()


class _Envelope(msgspec.Struct):
    run: dict[str, Any]
    before: list[str]
    root: str


def refuse_newer(version: int, where: str) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{where} has format {version}, and this version of Muniment knows formats up to {FORMAT}.",
            "Upgrade Muniment. The store was not touched.",
        )


class Ledger:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._size: int | None = None

    def size(self) -> int:
        """Listed once, so that a gap is never taken for the end. After that, only the next name can appear."""
        if self._size is None:
            names = map(_NAME.fullmatch, self._folder.names("ledger"))
            self._size = max((int(found[1]) for found in names if found), default=0)
        size = self._size
        while self._folder.exists(_key(size + 1)):
            size += 1
        self._size = size
        return size

    def head(self) -> Entry | None:
        size = self.size()
        return self.entry(size) if size else None

    def runs(self, last: int | None = None) -> Iterator[Run]:
        """Newest first."""
        for position in range(self.size() if last is None else last, 0, -1):
            yield self.entry(position).run

    def about(self, topic: str, last: int | None = None) -> Iterator[Run]:
        """The runs of one topic, newest first."""
        last = self.size() if last is None else last
        position = self.entry(last).run.latest.get(topic) if last else None
        while position:
            yield (run := self.entry(position).run)
            position = earlier if (earlier := run.previous.get(topic, 0)) < position else None

    def entry(self, position: int) -> Entry:
        key = _key(position)
        advice = "Restore that file from a copy of the store."
        try:
            with self._folder.open(key) as file:
                data = file.read()
            envelope = msgspec.json.decode(data, type=_Envelope)
            before = [bytes.fromhex(peak) for peak in envelope.before]
            sealed, after = _seal(envelope.run, position, before)
            if sealed != data:
                raise ValueError("it does not match its own Merkle root")
            refuse_newer(envelope.run["format"], f"Run {position} of the store {self._folder.root}")
            run = msgspec.convert(envelope.run, Run)
            if run.position != position:
                raise ValueError(f"it holds run {run.position}")
        except FileNotFoundError:
            raise DamageError(f"Run {position} ({key}) is missing from the ledger.", advice) from None
        except (ValueError, LookupError, msgspec.MsgspecError) as error:
            raise DamageError(f"Run {position} ({key}) is damaged: {error}.", advice) from None
        return Entry(run, before, after)

    def append(self, run: Run, head: Entry | None) -> bool:
        """False if another writer took the position first."""
        data, _ = _seal(run, run.position, head.after if head else [])
        return self._folder.create(_key(run.position), data)


def _seal(run: object, position: int, before: list[bytes]) -> tuple[bytes, list[bytes]]:
    after = merkle.grow(before, position - 1, merkle.leaf_hash(canonical(run)))
    envelope = {"run": run, "before": [peak.hex() for peak in before], "root": merkle.root_of_peaks(after).hex()}
    return canonical(envelope), after


def _key(position: int) -> str:
    return f"ledger/{position:012d}.json"
