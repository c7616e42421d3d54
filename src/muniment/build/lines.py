"""Whether an edited text file was made from an old version, and so lacks a colleague's later changes."""

from muniment.store.blobs import Blobs

MOST_BYTES = 32 << 20
"""Nobody edits a larger file by hand, so only its exact bytes are recognised."""


def lines_of(blobs: Blobs, address: str) -> set[bytes]:
    return set(blobs.get(address).splitlines())


def undoes_any(mine: set[bytes], before: set[bytes], after: set[bytes], stored: set[bytes]) -> bool:
    """For a rule's table or module: whether it has a line that a change removed, or lacks all that it only added."""
    if removed := before - after - stored:
        return not removed.isdisjoint(mine)
    added = (after - before) & stored
    return bool(added) and added.isdisjoint(mine)


def is_retouched(mine: set[bytes], earlier: set[bytes], later: set[bytes]) -> bool:
    """For a publication, which may take back anything: whether it is the earlier one but for a few lines."""
    return len(mine ^ earlier) < min(len(mine ^ later), len(earlier ^ later))
