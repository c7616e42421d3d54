"""Which signers are known. No I/O.

1. The verifier's own keys are known: those that it pins, or else those that it holds.
2. A key is known if a known key added or retired it, in a run that it signed before it was itself retired.
3. A run that a key signed after a known key retired it is a failure.
4. A run of any other key could not be checked. That a known key later signed on top of it does not vouch for it.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class SignedKeyChange(NamedTuple):
    """The run at `position`, in which `signer` added or retired `key`."""

    position: int
    signer: bytes
    retires: bool
    key: bytes


class Signers(NamedTuple):
    """The keys that are known, and for each retired one the position of the run that retired it."""

    known: set[bytes]
    retired: dict[bytes, int]


def signers(trusted: Collection[bytes], changes: Sequence[SignedKeyChange]) -> Signers:
    """Work out the known and retired keys by the rules above. `changes` are in the order of the ledger."""
    retired: dict[bytes, int] = {}
    while True:
        valid = [change for change in changes if change.position <= retired.get(change.signer, change.position)]
        known = set(trusted)
        while more := {change.key for change in valid if change.signer in known} - known:
            known |= more
        # The earliest first, since it may void what the retired key did afterwards.
        first = next((c for c in valid if c.retires and c.signer in known and c.key not in retired), None)
        if not first:
            return Signers(known, retired)
        retired[first.key] = first.position
