"""The ledger: numbered entries, each written once, that are the leaves of a Merkle log.

An entry's envelope carries the tree as it stood before it, and the signed checkpoint of the tree after it. So an append
reads one entry, a reader can tell a damaged entry without reading the others, and a proof takes one entry per hash.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from muniment.model.canonical import canonical
from muniment.model.runs import Run
from muniment.store import merkle
from muniment.store.checkpoints import Checkpoint, origin_of, text_of
from muniment.store.objects import Objects
from muniment.support.errors import DamageError, StoreError

FORMAT = 2


class Entry(NamedTuple):
    """A run, its canonical bytes (`leaf`), and the peaks of the Merkle tree `before` and `after` it."""

    run: Run
    leaf: bytes
    before: list[bytes]
    after: list[bytes]
    checkpoint: str
    """It signs `after`. Whether the signature is good is for `verify` to say."""

    @property
    def root(self) -> str:
        """The root of the log up to and including this entry, in hexadecimal."""
        return merkle.root_of_peaks(self.after).hex()


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    before: list[str]
    checkpoint: str
    run: msgspec.Raw


class _Format(msgspec.Struct):
    format: int


def refuse_newer(version: int, where: str) -> None:
    """Raise StoreError if a format is newer than this release can read."""
    if version > FORMAT:
        raise StoreError(
            f"{where} has format {version}, and this version of Muniment knows formats up to {FORMAT}.",
            "Upgrade Muniment. The store was not touched.",
        )


class Ledger:
    """Reads entries by position, checking each, and appends new ones."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._size: int | None = None
        self._last: tuple[bytes, Entry] | None = None

    def size(self) -> int:
        """How many runs it has. They are listed once, so that a gap is never taken for the end."""
        if self._size is None:
            self._size = int((self._objects.last("ledger") or "0").removesuffix(".json"))
            return self._size
        size = self._size
        while self._objects.exists(_key(size + 1)):
            size += 1
        self._size = size
        return size

    def head(self) -> Entry | None:
        """The latest entry, or None if there is none."""
        size = self.size()
        return self.entry(size) if size else None

    def runs(self, last: int | None = None) -> Iterator[Run]:
        """The runs up to the position `last`, or all of them, newest first."""
        if last is None:
            last = self.size()
        for position in range(last, 0, -1):
            yield self.entry(position).run

    def about(self, topic: str, last: int | None = None) -> Iterator[Run]:
        """The runs of one topic, newest first."""
        if last is None:
            last = self.size()
        if not last:
            return
        position = self.entry(last).run.latest.get(topic)
        while position:
            run = self.entry(position).run
            yield run
            earlier = run.previous.get(topic, 0)
            if earlier >= position:  # a forged entry must not lead round in a circle
                return
            position = earlier

    def entry(self, position: int) -> Entry:
        """The entry at a position, from 1. Raises DamageError if it is missing or altered."""
        key, advice = _key(position), "Restore that file from a copy of the store."
        try:
            data = self._read(position)
            if (last := self._last) and last[0] == data and last[1].run.position == position:
                return last[1]  # a run over a nation names 50,000 rules, and the head is asked for often
            envelope = msgspec.json.decode(data, type=_Envelope)
            leaf, before = bytes(envelope.run), [bytes.fromhex(peak) for peak in envelope.before]
            signed = Checkpoint.parse(envelope.checkpoint)
            if signed.size != position:
                raise ValueError(f"it holds run {signed.size}")
            after = merkle.grow(before, position - 1, merkle.leaf_hash(leaf))
            if signed.root != merkle.root_of_peaks(after) or data != _sealed(before, envelope.checkpoint, leaf):
                raise ValueError("it does not match the Merkle root of its own checkpoint")
            refuse_newer(msgspec.json.decode(leaf, type=_Format).format, f"Run {position} of {self._objects.location}")
            run = msgspec.json.decode(leaf, type=Run)
            own_text = signed._replace(origin=origin_of(run.store)).text
            peaks = (position - 1).bit_count()
            if run.position != position or len(before) != peaks or text_of(envelope.checkpoint) != own_text:
                raise ValueError("its checkpoint is of another run")
        except FileNotFoundError:
            raise DamageError(f"Run {position} ({key}) is missing from the ledger.", advice) from None
        except (ValueError, LookupError, msgspec.MsgspecError) as error:
            raise DamageError(f"Run {position} ({key}) is damaged: {error}.", advice) from None
        entry = Entry(run=run, leaf=leaf, before=before, after=after, checkpoint=envelope.checkpoint)
        self._last = data, entry
        return entry

    def unchanged(self, entry: Entry) -> bool:
        """Whether an entry that was read earlier is still stored as it was."""
        try:
            return self._read(entry.run.position) == _sealed(entry.before, entry.checkpoint, entry.leaf)
        except FileNotFoundError:
            return False

    def append(self, run: Run, head: Entry | None, sign: Callable[[str], str]) -> Entry | None:
        """Add a run after `head`, and return its entry. None if another writer took the position first."""
        leaf = canonical(run)
        before = head.after if head else []
        after = merkle.grow(before, run.position - 1, merkle.leaf_hash(leaf))
        note = sign(Checkpoint(origin_of(run.store), run.position, merkle.root_of_peaks(after)).text)
        if not self._objects.create(_key(run.position), _sealed(before, note, leaf)):
            return None
        return Entry(run=run, leaf=leaf, before=before, after=after, checkpoint=note)

    def adopt(self, other: "Ledger", position: int) -> None:
        """Take another copy's entry as it is."""
        data = other._read(position)
        if not self._objects.create(_key(position), data) and self._read(position) != data:
            raise StoreError(
                f"{self._objects.location} was given another run {position} meanwhile.",
                "Write to only one copy of a store.",
            )

    def subtree(self, start: int, end: int) -> bytes:
        """The hash of the leaves from `start` up to `end`, as the proofs of `merkle` ask for it."""
        entry = self.entry(end)
        peaks = entry.before[len(entry.before) - (end - 1 - start).bit_count() :]
        return merkle.root_of_peaks([*peaks, merkle.leaf_hash(entry.leaf)])

    def extends(self, earlier: Checkpoint, head: Entry) -> bool:
        """Whether the log at `head` begins with the log of an earlier checkpoint."""
        size = head.run.position
        if not 0 < earlier.size <= size:
            return False
        proof = merkle.prove_consistency(self.subtree, earlier.size, size)
        return merkle.check_consistency(earlier.size, size, proof, earlier.root, bytes.fromhex(head.root))

    def _read(self, position: int) -> bytes:
        with self._objects.open(_key(position)) as file:
            return file.read()


def _sealed(before: list[bytes], checkpoint: str, leaf: bytes) -> bytes:
    return msgspec.json.encode(_Envelope([peak.hex() for peak in before], checkpoint, msgspec.Raw(leaf)))


def _key(position: int) -> str:
    return f"ledger/{position:012d}.json"
