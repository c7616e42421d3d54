"""Copying a store. Blobs go first and entries in order, so the copy is a sound store wherever this is stopped."""

import shutil

from muniment.proof.inventory import Inventory
from muniment.store import Store
from muniment.store.blobs import key_of
from muniment.store.gone import last_removal
from muniment.support.errors import DamageError, InputError
from muniment.support.work import Progress, in_order


def replicate(source: Store, target: Store, progress: Progress) -> tuple[int, int, int, list[str]]:
    """How many runs and blobs were copied, how many purged blobs were removed, and those that could not be."""
    inventory, have = Inventory(source), target.ledger.size()
    for problem in (*inventory.problems, *inventory.unreadable):
        raise DamageError(
            f"{source.location} does not verify. {problem.what}: {problem.problem}", "Nothing was copied."
        )
    shared = min(have, inventory.runs)
    advice = "Nothing was copied. Copy to an empty place."
    if target.id != source.id:
        raise InputError(f"{target.location} is another store.", advice)
    if shared and target.ledger.entry(shared).root != source.ledger.entry(shared).root:
        raise InputError(f"{target.location} has a history of its own.", advice)
    if have > inventory.runs:
        raise InputError(
            f"{target.location} has {have:,} runs, and {source.location} only {inventory.runs:,}.",
            "Copy the other way.",
        )
    present, copied = set(target.objects.walk("blobs")), 0

    def copy(address: str) -> None:
        if problem := source.blobs.problem(address):
            raise DamageError(
                f"{inventory.blobs[address]} is {problem} in {source.location}.", "Mend it, and copy again."
            )
        key = str(source.blobs.stored_as(address))
        with source.objects.open(key) as file, target.objects.draft() as draft:
            shutil.copyfileobj(file, draft.file)
            draft.publish(key)

    missing = [address for address in inventory.blobs if not {key_of(address), f"{key_of(address)}.zst"} & present]
    for copied, _ in enumerate(in_order(copy, missing), 1):
        progress(f"{target.location}: copying", copied, len(missing))
    for position in range(have + 1, inventory.runs + 1):
        target.ledger.adopt(source.ledger, position)
    source.attempts.copy_to(target.attempts)
    removed, kept = 0, list[str]()
    if inventory.runs and last_removal(source.ledger.entry(inventory.runs).run) > have:
        removed, kept = target.remove_all_but(inventory.blobs, present)
    return inventory.runs - have, copied, removed, kept
