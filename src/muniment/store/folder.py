"""Immutable objects in a folder. Create-if-absent is the one primitive that commits and concurrent writers need."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from muniment.store.objects import Objects
from muniment.support.errors import StoreError

ENTRY = re.compile(r"[0-9]{12}\.json")
ABANDONED_AFTER = 24 * 3600
WINDOWS = os.name == "nt"


class FileDraft:
    """An object being written. Readers see it whole, after `publish`, or never."""

    def __init__(self, root: Path, path: Path, file: BinaryIO) -> None:
        self._root, self.path, self.file = root, path, file

    def publish(self, key: str, *, mend: bool = False) -> bool:
        """Close it and give it its key, durably. False if the key is taken, unless `mend` replaces that object."""
        if not self.file.closed:
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()  # Windows renames no file that is open
        target = self._root / key
        _make_folder(target.parent)
        try:
            if mend:
                self.path.replace(target)
            elif WINDOWS:
                self.path.rename(target)  # there it never replaces, and many shared drives have no links
            else:
                os.link(self.path, target)
        except FileExistsError:
            return False
        finally:
            _sync_folder(target.parent)
        return True


class Folder:
    """The `Objects` of a store in a folder, where a key is a path. That protocol says what its methods do."""

    def __init__(self, root: Path) -> None:
        self.root, self.location, self.drafts = root, str(root), root / "drafts"

    def open(self, key: str) -> BinaryIO:
        return (self.root / key).open("rb")

    def exists(self, key: str) -> bool:
        return (self.root / key).is_file()

    def first(self, *keys: str) -> str | None:
        return next(filter(self.exists, keys), None)

    def rely_on(self, key: str) -> bool:
        return self.exists(key)

    def keep_as_base(self, key: str) -> bool:
        return self.exists(key)

    def last(self, folder: str) -> str | None:
        return max(filter(ENTRY.fullmatch, self.names(folder)), default=None)

    def walk(self, folder: str) -> Iterator[str]:
        paths = list((self.root / folder).rglob("*"))  # listed first, since the caller may remove what it is given
        return (path.relative_to(self.root).as_posix() for path in paths if path.is_file())

    def remove(self, key: str) -> str | None:
        try:
            (self.root / key).unlink(missing_ok=True)
        except OSError as error:
            return error.strerror
        return None

    def move(self, key: str, over: str) -> None:
        """Put one object in the place of another, durably."""
        (self.root / key).replace(self.root / over)
        _sync_folder((self.root / over).parent)

    def anomalies(self) -> Iterator[tuple[str, str]]:
        return iter(())

    def prepare(self) -> None:
        self.create(".gitignore", b"*\n")
        self.root.chmod(0o700)

    def forget_once(self, event: str) -> None:
        pass

    def forget(self, key: str | None = None) -> None:
        if not key:  # a folder keeps no copies, only unfinished work
            for name in self.walk("drafts"):
                self.remove(name)

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(self.root / folder)  # noqa: PTH208 (a ledger may have a million names)
        except FileNotFoundError:
            return []

    @contextmanager
    def draft(self, mode: int = 0o666) -> Iterator[FileDraft]:
        path = self.root / "drafts" / secrets.token_hex(12)
        try:
            _make_folder(path.parent)
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield FileDraft(self.root, path, file)
        except OSError as error:
            raise StoreError(
                f"Cannot write to the store {self.root}: {error.strerror or error}.",
                "Nothing was recorded. Free space or mend the permissions, then try again.",
            ) from error
        finally:
            with suppress(OSError):
                path.unlink()

    def create(self, key: str, data: bytes) -> bool:
        with self.draft() as draft:
            draft.file.write(data)
            return draft.publish(key)

    def sweep(self) -> None:
        """Remove drafts that a killed writer left. Young ones may belong to a living writer."""
        for name in self.names("drafts"):
            path = self.root / "drafts" / name
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > ABANDONED_AFTER:
                    path.unlink()


class ScratchOverlay(Folder):
    """Reads through to a store, and keeps what is written in a scratch folder: for work that must leave no trace."""

    def __init__(self, scratch: Path, base: Objects) -> None:
        super().__init__(scratch)
        self._base, self.location = base, base.location

    def open(self, key: str) -> BinaryIO:
        return super().open(key) if super().exists(key) else self._base.open(key)

    def exists(self, key: str) -> bool:
        return super().exists(key) or self._base.exists(key)

    def first(self, *keys: str) -> str | None:
        return next(filter(super().exists, keys), None) or self._base.first(*keys)

    def last(self, folder: str) -> str | None:
        return max(filter(None, (*super().names(folder), self._base.last(folder))), default=None)

    def names(self, folder: str) -> list[str]:
        return sorted({*super().names(folder), *self._base.names(folder)})


class Stage(ScratchOverlay):
    """Where a writer's blobs and drafts wait until it is known that they hold nothing that has been erased."""

    def holds(self, key: str) -> bool:
        """Whether an object is here, and not only in the store."""
        return Folder.exists(self, key)

    def rely_on(self, key: str) -> bool:
        return self.holds(key) or self._base.rely_on(key)

    def keep_as_base(self, key: str) -> bool:
        return self.holds(key) or self._base.keep_as_base(key)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    if not WINDOWS:
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
