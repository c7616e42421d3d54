"""Copying a store. Blobs go first and entries in order, so the copy is a sound store wherever this is stopped."""

from muniment.proof.inventory import Inventory
from muniment.store import Store
from muniment.store.failed_runs import kept_blobs
from muniment.store.gone import last_removal
from muniment.store.sweep import remove_all_but
from muniment.support.errors import DamageError, InputError
from muniment.support.work import Progress, in_order, in_parallel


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
    keys = list(target.objects.walk("blobs"))
    present = set(map(target.blobs.address_at, keys))
    wanted = _kept_of_failed_runs(source) | inventory.blobs
    missing = [address for address in wanted if address not in present]
    _copy_blobs(source, target, wanted, missing, progress)

    removal = last_removal(source.ledger.entry(inventory.runs).run) if inventory.runs else 0
    removed, kept = 0, list[str]()
    for position in range(have + 1, inventory.runs + 1):
        # The sweep comes before the purge's last run, so that a copy which is stopped in it sweeps again next time.
        if position == removal:
            removed, kept = remove_all_but(target, wanted, keys)
        target.ledger.adopt(source.ledger, position)
    source.attempts.copy_to(target.attempts)
    return inventory.runs - have, len(missing), removed, kept


def _copy_blobs(source: Store, target: Store, wanted: dict[str, str], missing: list[str], progress: Progress) -> None:
    """Whole blobs go first, then the deltas of those, and so on. A base that is not wanted is not copied."""
    chains = dict(zip(missing, in_parallel(source.blobs.chain, missing), strict=True))

    def copy(address: str) -> None:
        if problem := source.blobs.problem(address):
            raise DamageError(f"{wanted[address]} is {problem} in {source.location}.", "Mend it, and copy again.")
        target.blobs.take_from(source.blobs, address, bases=wanted)

    copied = 0
    for length in sorted(set(map(len, chains.values()))):
        for _ in in_order(copy, [address for address, chain in chains.items() if len(chain) == length]):
            copied += 1
            progress(f"{target.location}: copying", copied, len(missing))


def _kept_of_failed_runs(store: Store) -> dict[str, str]:
    """What workers had captured when their runs failed, unless a purge has removed it. No run names these blobs."""
    addresses = {address for _, kept in kept_blobs(store) for address in kept}
    return dict.fromkeys(filter(store.blobs.exists, sorted(addresses)), "What a worker's failed run had captured")
