"""What a store needs of the place where it is kept: immutable objects, and create-if-absent."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol


class Draft(Protocol):
    """An object being written. Nobody sees it until it is published."""

    file: BinaryIO

    def publish(self, key: str, *, mend: bool = False) -> bool:
        """Give it its key, durably. False if the key is taken, unless `mend` replaces a damaged object."""


class Objects(Protocol):
    """A place that keeps bytes by key: a `Folder` or a `Bucket`."""

    location: str
    drafts: Path
    """A folder on this machine, for unfinished work."""

    def open(self, key: str) -> BinaryIO:
        """Open an object for reading. Raises FileNotFoundError if there is none."""

    def exists(self, key: str) -> bool:
        """Whether there is an object with this key."""

    def draft(self) -> AbstractContextManager[Draft]:
        """A file to write, which becomes an object only if it is published."""

    def create(self, key: str, data: bytes) -> bool:
        """Store an object, durably. False if the key is taken."""

    def first(self, *keys: str) -> str | None:
        """The first of these that exists. The shortest is how all of them begin."""

    def rely_on(self, key: str) -> bool:
        """Whether a new run may name this object without storing it again. No cache answers this."""

    def keep_as_base(self, key: str) -> bool:
        """Whether a delta may depend on this object: it exists, and any lock on it will outlast that on a new one."""

    def names(self, folder: str) -> list[str]:
        """The names directly in a folder."""

    def last(self, folder: str) -> str | None:
        """The greatest name of the form that the ledger uses."""

    def walk(self, folder: str) -> Iterator[str]:
        """Every key below a folder."""

    def remove(self, key: str) -> str | None:
        """Remove every version of an object. Returns why that could not be done, or None if it was."""

    def anomalies(self) -> Iterator[tuple[str, str]]:
        """Objects that somebody tried to replace or hide, and how."""

    def sweep(self) -> None:
        """Remove what killed writers left."""

    def forget(self, key: str | None = None) -> None:
        """Drop any copy on this machine: of one object, or of all, and of unfinished work too."""

    def forget_once(self, event: str) -> None:
        """Drop every copy on this machine, the first time that it hears of an event."""

    def prepare(self) -> None:
        """Make an empty place fit for a store."""
