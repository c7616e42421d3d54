"""Writing a file for the user: whole, or not at all."""

import hashlib
import io
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from muniment.store.folder import ABANDONED_AFTER
from muniment.support.errors import InputError

_DRAFT = re.compile(r"(\.[0-9a-f]{12}\.part)(\.lock)?")


@contextmanager
def replacing(path: Path, *, folder: bool = False) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if all goes well."""
    if path.is_symlink() and path.is_file():
        path = path.resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file.", "Name a file to write.")
    _sweep(path.parent)
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with _claimed(draft):
            if folder:
                draft.mkdir()
            else:
                draft.touch()
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield draft
            draft.replace(path)
    except OSError as error:
        advice = "Check that its folder exists, that there is room, and that no other program has it open."
        raise InputError(f"Cannot write {path}: {error.strerror or error}.", advice) from None


@contextmanager
def _claimed(draft: Path) -> Iterator[None]:
    """Hold the lock beside a draft, which the system lets go if this process dies. Afterwards both are gone."""
    lock = _lock_of(draft)
    lock.touch()  # FileLock would make a folder that is missing
    held = FileLock(lock)
    try:
        try:
            held.acquire()
        except (OSError, NotImplementedError):  # a drive without locks must still take an export
            lock.unlink(missing_ok=True)
        yield
    finally:
        with suppress(OSError):  # it is gone if all went well; and if not, the first error is the one to tell
            _remove(draft)
        held.release()
        with suppress(OSError):
            lock.unlink()


def _sweep(folder: Path) -> None:
    """Remove the drafts that dead writers left."""
    found = (_DRAFT.fullmatch(path.name) for path in folder.glob(".*.part*"))
    for name in {match[1] for match in found if match}:
        draft = folder / name
        lock = _lock_of(draft)
        with suppress(OSError, NotImplementedError):  # also a Timeout: its writer lives
            if not lock.exists():
                if _is_abandoned(draft):  # 0.1.0 took no lock, so only age can tell
                    _remove(draft)
            elif draft.exists() or _is_abandoned(lock):  # a lock alone may be just about to be taken
                with FileLock(lock, timeout=0):
                    _remove(draft)
                lock.unlink(missing_ok=True)


def _lock_of(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}.lock")


def _is_abandoned(path: Path) -> bool:
    return all(time.time() - one.lstat().st_mtime > ABANDONED_AFTER for one in chain([path], path.rglob("*")))


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    else:
        draft.unlink(missing_ok=True)


class Output:
    """A file to write, and then its address. What goes through `open` is hashed on the way, and not read again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written: _Hashing | None = None

    def open(self) -> BinaryIO:
        """Open it for writing bytes. A library that needs a path writes to `path` instead."""
        # The file is empty. Truncating it would make ext4 write all of it out before it closes.
        self._written = _Hashing(io.FileIO(self.path, "a"))
        return self._written

    @property
    def address(self) -> str:
        """The file's address, once it is written."""
        if self._written:
            return f"sha256:{self._written.digest.hexdigest()}"
        return address_of_file(self.path)


class _Hashing(io.BufferedWriter):
    def __init__(self, file: io.FileIO) -> None:
        super().__init__(file)
        self.digest = hashlib.sha256()

    def write(self, data: Any, /) -> int:
        self.digest.update(data)
        return super().write(data)


def address_of_file(path: Path) -> str:
    """The SHA-256 of a file's bytes, written as an address."""
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def path_from(folder: Path, path: Path) -> str:
    """The way from the folder to the path, with slashes. For one on another drive of Windows, the whole path."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()
