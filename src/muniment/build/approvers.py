"""The keys that may approve a backfill. Once the store has some, only one of them can change who they are."""

from collections.abc import Iterable, Sequence

from muniment.project.load import within
from muniment.store import home
from muniment.store.checkpoints import Key
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError


def approvers_after(run: Transaction, named: Sequence[str]) -> tuple[str, ...]:
    """Those that the project file names, if this run may make them the store's."""
    wanted, before = checked(named), run.before.approvers
    if not before or wanted == before:
        return wanted
    if home.own_keys() & public_keys(before):  # an earlier key too, so that an approver can rotate theirs
        return wanted
    return before


def checked(named: Iterable[str]) -> tuple[str, ...]:
    """In order, and each once. Raises InputError for one that is no verifier key."""
    keys = set()
    for number, text in enumerate(named, 1):
        try:
            keys.add(str(Key.parse(text)))
        except ValueError:
            with within("approvers"):
                advice = "Each approver runs `muniment key show` in this project. Copy what it prints, whole."
                raise InputError(f"number {number} is not a verifier key.", advice) from None
    return tuple(sorted(keys))


def public_keys(keys: Iterable[str]) -> set[bytes]:
    """What tells verifier keys apart, whichever store they are named for."""
    return {Key.parse(text).public for text in keys}
