"""A publication that is a file on this machine."""

from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from muniment.errors import InputError
from muniment.store.blobs import Blobs

ACQUIRER = "file/1"


class Offer(NamedTuple):
    """What the project offers for one release. Without an address, the file is not there."""

    published: str | None
    name: str
    address: str | None = None
    size: int = 0


def acquire(blobs: Blobs, path: Path, name: str, published: str | None, *, surely_new: bool = False) -> Offer:
    try:
        status = path.stat()
        if not S_ISREG(status.st_mode):
            raise InputError(f"{name} is not a regular file.", "Name one file; put several in a zip archive.")
        return Offer(published, name, blobs.put_file(path, surely_new=surely_new), status.st_size)
    except (FileNotFoundError, NotADirectoryError):
        return Offer(published, name)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.", "Name a file that you may read.") from None
