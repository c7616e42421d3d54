"""What a way in hands to a build."""

from collections.abc import Iterable
from typing import NamedTuple

from muniment.model.captures import File, Origin
from muniment.store.blobs import Blobs

PURGED = "purged"
"""In place of an acquirer, for a file whose bytes must not come back."""


class Offer(NamedTuple):
    """A publication, stored. Without an address, there was nothing to take: the last capture stands."""

    published: str | None
    name: str
    address: str | None = None
    size: int = 0
    acquirer: str = "file/1"
    listed: bool = False
    origin: Origin | None = None
    envelope: str | None = None
    shortfall: str | None = None


def put_list(blobs: Blobs, files: Iterable[tuple[str, str]]) -> str:
    """Store a list of files, each a name and an address. Gives its address, which stands for them all."""
    return blobs.put_json([File(name, address) for name, address in files])
