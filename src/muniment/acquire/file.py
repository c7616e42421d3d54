"""A publication that is a file on this machine."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from muniment.errors import InputError
from muniment.store.blobs import Blobs, chunks_of

ACQUIRER = "file/1"


class Offer(NamedTuple):
    """What the project offers for one release. Without an address, the file is not there."""

    published: str | None
    name: str
    address: str | None = None
    size: int = 0


def acquire(blobs: Blobs, path: Path, name: str, published: str | None) -> Offer:
    """Store the file's bytes, unless the store already holds them whole."""
    try:
        with path.open("rb") as file:
            before = path.stat()
            address = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
            if blobs.problem(address):
                file.seek(0)
                if blobs.put_chunks(chunks_of(file)) != address or file.tell() != before.st_size:
                    raise InputError(f"{name} changed while it was being read.", "Build again once it is complete.")
    except (FileNotFoundError, NotADirectoryError):
        return Offer(published, name)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.", "Name a file that you may read.") from None
    return Offer(published, name, address, before.st_size)
