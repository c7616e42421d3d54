"""A ledger that is shorter than this machine has seen it in another place: a copy that is behind, or one that forked.

A checkpoint alone cannot tell which. The ledger that it was seen in can, with a proof that one tree extends the other.
"""

from typing import Literal

from muniment.store import Store, objects_at
from muniment.store.checkpoints import Checkpoint
from muniment.support.errors import MunimentError
from muniment.support.extras import MissingExtraError

Kinship = Literal["behind", "forked", "unknown"]


def compare_with(copy: Store, place: str, seen: Checkpoint) -> Kinship:
    """Whether the copy's runs are the first of those that `seen` signs. Only reads the store at `place`."""
    try:
        other = Store(objects_at(place, cached=False)).ledger
        last = other.entry(seen.size)
        if last.root != seen.root.hex():
            return "unknown"
        if not (head := copy.ledger.head()):
            return "behind"
        theirs = Checkpoint.parse(other.entry(head.run.position).checkpoint)
        if not other.extends(theirs, last):
            return "unknown"
    except (MunimentError, MissingExtraError, OSError):
        return "unknown"
    return "behind" if theirs.root.hex() == head.root else "forked"
