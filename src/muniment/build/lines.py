"""Whether an edited text file was made from an old version, and so lacks a colleague's later changes."""

import re

from muniment.store.blobs import Blobs

MOST_BYTES = 32 << 20
"""Nobody edits a larger file by hand, so only its exact bytes are recognised."""
FEW_BYTES, _FEW_LINES = 2000, 10
"""How much an edit by hand changes. A line that changes counts twice."""


def lines_of(blobs: Blobs, address: str) -> set[bytes]:
    return set(blobs.get(address).splitlines())


def undoes_any(mine: set[bytes], before: set[bytes], after: set[bytes], stored: set[bytes]) -> bool:
    """For a rule's table or module: whether it has a line that a change removed, or lacks all that it only added."""
    if removed := before - after - stored:
        return not removed.isdisjoint(mine)
    added = (after - before) & stored
    # A line that was mended since still starts as it did.
    return bool(added) and added.isdisjoint(mine) and _starts(added).isdisjoint(_starts(mine - after))


def _starts(lines: set[bytes]) -> set[bytes]:
    return {re.split(rb"[,;|=\t]", line)[0] for line in lines}


def is_retouched(mine: set[bytes], earlier: set[bytes], later: set[bytes]) -> bool:
    """For a publication, which may take back anything: whether it is the earlier one but for a few lines."""
    own, news = len(mine ^ earlier), later - earlier
    return own <= _FEW_LINES and own < len(earlier ^ later) and bool(news) and news.isdisjoint(mine)
