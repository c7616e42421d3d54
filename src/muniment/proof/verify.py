"""Verifying a store. The checks, in order:

1. Every run from 1 to the last is present, of this store, and extends the Merkle tree of the one before.
2. Every run's checkpoint is signed by the key that the run names, and that key is known (see `signers`).
3. The ledger extends each checkpoint that was kept, and the last one that this machine has seen. If that one was
   seen in another place, the ledger may instead be shown to be its beginning: a copy that is behind.
4. Every state, source and decision that a run names has its address, and versions that its definitions give.
5. Every capture, table, module and piece of evidence that they name is present and has its address, unless purged.
6. Nobody has put another version or a delete marker over any object, and no purge was left unfinished.

No cache is read.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from muniment.build.workers import Workers
from muniment.model.reports import Behind, Compared, Problem, SignerInfo, Verified
from muniment.model.retention import ERASURE_BEGUN, ERASURE_DONE, KEYS, KeyChange
from muniment.proof.copies import compare_with
from muniment.proof.inventory import Inventory
from muniment.proof.signers import SignedKeyChange, signers
from muniment.store import Store, home
from muniment.store.checkpoints import Checkpoint, Key, check_note, origin_of
from muniment.store.gone import unfinished_removal
from muniment.store.kept import read_kept
from muniment.store.ledger import Entry
from muniment.support.errors import DamageError, InputError, UncheckedError

SEEN = "the last checkpoint that this machine has seen"
_RESET = " If that is meant, run `muniment checkpoint --reset`."


def verify(
    store: Store,
    against: Sequence[Path] = (),
    keys: Collection[Key] = (),
    authority: Path | None = None,
    workers: Workers | None = None,
) -> Verified:
    """Make the checks above. `against` are checkpoints kept elsewhere, and `keys` the signers to trust."""
    kept = [(path, _read(path)) for path in against]
    checks = _Checks(store)
    inventory = Inventory(store, checks.signature)
    trusted = {key.public for key in keys} or home.own_keys()
    for path, note in kept:
        # It came by another way than the store did, so whoever signed it is vouched for as a pinned key would be.
        signer = checks.extends(path.name, note, checks.timestamp(path, note, authority))
        if signer and not keys:
            trusted.add(signer.public)
    is_newest = checks.remembered()
    known = checks.signers(trusted)
    checks.storage()
    damaged = inventory.described(inventory.faults(workers))
    problems = [*inventory.problems, *checks.problems, *damaged.values()]
    if not problems and inventory.runs and (is_newest or checks.behind):
        home.see(store.id, store.location, store.ledger.entry(inventory.runs).checkpoint, newest=is_newest)
    return Verified(
        ok=not (problems or checks.unchecked),
        runs=inventory.runs,
        blobs=len(inventory.blobs),
        root=inventory.root,
        problems=problems,
        unchecked=checks.unchecked,
        signers=known,
        compared=checks.compared,
        not_proven=_not_proven(checks.compared),
        behind=checks.behind,
    )


def _not_proven(compared: Sequence[Compared]) -> list[str]:
    """What even a store that verifies leaves open, given the checkpoints that it was compared with."""
    limits = ["who published the bytes: a hash does not show it, and an actor's name is a label"]
    if not any(checkpoint.timestamp for checkpoint in compared):
        limits.append("when anything happened: the times are the writer's own")
    rewritten = "that nothing was cut off or rewritten by a key's holder"
    if compared:
        limits.append(f"{rewritten} after run {max(checkpoint.size for checkpoint in compared)}")
    else:
        limits.append(f"{rewritten}: keep a `checkpoint` elsewhere")
    limits.append("that the rules give the stored values: `muniment replay --all` shows that")
    return limits


def _read(path: Path) -> str:
    try:
        return read_kept(path)
    except ValueError:
        raise InputError(f"{path} is not a checkpoint.", "Give a file that `muniment checkpoint` wrote.") from None


def _size(note: str) -> int:
    """0 if it is no checkpoint, which `extends` will say."""
    with suppress(ValueError):
        return Checkpoint.parse(note).size
    return 0


class _Checks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[Key, list[int]] = {}
        self._changes: list[SignedKeyChange] = []
        self.problems: list[Problem] = []
        self.unchecked: list[Problem] = []
        self.compared: list[Compared] = []
        self.behind: Behind | None = None

    def signature(self, entry: Entry) -> None:
        run = entry.run
        with suppress(ValueError):
            key = Key.parse(run.signer)
            if key.name == origin_of(run.store) and check_note(entry.checkpoint, key):
                self._runs.setdefault(key, []).append(run.position)
                with suppress(DamageError):  # which the inventory names
                    if run.topic == KEYS:
                        change = self._store.blobs.get_json(str(run.subject), KeyChange)
                        named = Key.parse(change.key).public
                        self._changes.append(
                            SignedKeyChange(run.position, key.public, change.change == "retire", named)
                        )
                return
        self.problems.append(Problem(f"run {run.position}", "Its checkpoint is not signed by the key that it names."))

    def signers(self, trusted: Collection[bytes]) -> list[SignerInfo]:
        known, retired = signers(trusted, self._changes)
        for key, runs in self._runs.items():
            if late := [position for position in runs if position > retired.get(key.public, position)]:
                problem = f"It was signed by {key}, which run {retired[key.public]} had retired."
                self.problems += [Problem(f"run {position}", problem) for position in late]
            elif key.public not in known:
                advice = "If you know whose it is, pass it with --key, or record that with `muniment key add`."
                which = f"run {runs[0]}" if len(runs) == 1 else f"{len(runs):,} runs from {runs[0]} to {runs[-1]}"
                self.unchecked.append(Problem(which, f"The signer {key} is unknown. {advice}"))
        return [
            SignerInfo(str(key), len(runs), key.public in known, retired.get(key.public))
            for key, runs in self._runs.items()
        ]

    def remembered(self) -> bool:
        """Compare the ledger with what this machine has seen. Returns whether it has all of that."""
        store = self._store
        here, elsewhere = home.sightings(store.id, store.location)
        newest = max([home.seen(store.id) or "", *(one.note for one in here)], key=_size)
        if not newest:
            return True
        size = store.ledger.size()
        was_cut = any(_size(one.note) > size for one in here)
        places = [one.place for one in elsewhere if _size(one.note) >= _size(newest)]
        # What 0.1.0 saw has no place, and so may have been seen here.
        if _size(newest) <= size or was_cut or not places:
            return bool(self.extends(SEEN, newest, None))

        seen, lacking = Checkpoint.parse(newest), f"{_size(newest):,} runs, and the ledger only {size:,}"
        for place in places:
            kinship = compare_with(store, place, seen)
            if kinship == "behind":
                self.behind = Behind(seen.size - size, place, store.location)
                return False
            if kinship == "forked":
                problem = (
                    f"At {place} it has {lacking}, which are not its first: this copy has forked, or was rewritten."
                )
                self.problems.append(Problem(SEEN, problem + _RESET))
                return False
        problem = (
            f"It has {lacking}. It was seen at {places[0]}, where those runs cannot be read now, so nothing shows "
            "that this copy is only behind. Bring that store back, and run `muniment store copy`. If it is lost, and "
            "this copy is to take its place, run `muniment checkpoint --reset`."
        )
        self.unchecked.append(Problem(SEEN, problem))
        return False

    def extends(self, name: str, note: str, timestamp: str | None) -> Key | None:
        """Its signer, if today's ledger has exactly its tree as its first runs."""
        ledger = self._store.ledger
        advice = _RESET if name == SEEN else ""
        try:
            checkpoint = Checkpoint.parse(note)
            if checkpoint.origin != origin_of(self._store.id):
                raise ValueError(f"It is of another store, {checkpoint.origin}.")
            if checkpoint.size > ledger.size():
                raise ValueError(
                    f"It has {checkpoint.size:,} runs, and the ledger only {ledger.size():,}: the rest were cut off, "
                    "or this is a copy that `muniment store copy` has yet to bring up to date."
                )
            entry = ledger.entry(checkpoint.size)
            if entry.root != checkpoint.root.hex():
                raise ValueError(
                    f"It signs other runs than the ledger's first {checkpoint.size:,}: history was rewritten."
                )
            key = Key.parse(entry.run.signer)
            if not check_note(note, key):
                raise ValueError("Its signature is not that of its run's signer.")
        except (ValueError, DamageError) as error:
            self.problems.append(Problem(name, str(error) + advice))
            return None
        self.compared.append(Compared(name, checkpoint.size, timestamp))
        return key

    def timestamp(self, path: Path, note: str, authority: Path | None) -> str | None:
        """The time of the timestamp beside a kept checkpoint, if there is one and it holds."""
        beside = path.with_name(f"{path.name}.tsr")
        if not beside.is_file():
            if authority:
                self.unchecked.append(Problem(beside.name, "There is no such timestamp beside the checkpoint."))
            return None
        from muniment.proof.timestamps import check_timestamp

        try:
            return check_timestamp(beside.read_bytes(), note.encode(), authority)
        except DamageError as error:
            self.problems.append(Problem(beside.name, str(error)))
        except UncheckedError as error:
            self.unchecked.append(Problem(beside.name, str(error)))
        return None

    def storage(self) -> None:
        found = self._store.objects.anomalies()
        self.problems += [Problem(key, f"{problem} The original is what was read.") for key, problem in found]
        self.unchecked += self._unfinished()

    def _unfinished(self) -> Iterator[Problem]:
        with suppress(DamageError):
            if run := unfinished_removal(self._store.ledger, self._store.blobs):
                what = "An erasure" if run.kind in (ERASURE_BEGUN, ERASURE_DONE) else "A purge"
                yield Problem(f"run {run.position}", f"{what} has not removed everything. Run it again.")
