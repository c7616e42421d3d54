"""What this machine remembers of a file, so that a source's old releases are not all hashed by every build."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from muniment.acquire.offer import Offer
from muniment.model.canonical import short, version_of
from muniment.store import home
from muniment.store.blobs import TIMESTAMP_GRAIN, signature
from muniment.store.folder import Folder
from muniment.support.errors import MunimentError

WORTH_REMEMBERING = 64 << 10
"""A smaller file is hashed in about the time that it takes to look it up."""


def _key(path: Path) -> str | None:
    """Only a time from well before now is sure to differ after the file's next change."""
    with suppress(OSError):
        status = path.stat()
        changed = max(status.st_ctime, status.st_mtime)  # Windows' ctime is when the file was made
        if path.is_file() and status.st_size > WORTH_REMEMBERING and changed < time.time() - TIMESTAMP_GRAIN:
            return f"files/{short(version_of(str(path), str(signature(status))), 32)}"
    return None


def remembered(path: Path) -> str | None:
    """Its address, if its inode, size and times are as they were when it was last read."""
    with suppress(OSError, ValueError):
        if key := _key(path):
            return (home.cache() / key).read_text()
    return None


def remembering(path: Path, acquire: Callable[[], Offer]) -> Offer:
    """Acquire a file, and remember its address if it did not change meanwhile."""
    key = _key(path)
    offer = acquire()
    if key and offer.address and not offer.listed and key == _key(path):
        with suppress(MunimentError):
            Folder(home.cache()).create(key, offer.address.encode())
    return offer
