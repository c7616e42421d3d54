"""Mending: an address says exactly what a blob must hold, so the right bytes from anywhere put it right."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from muniment.acquire.file import acquire
from muniment.model.reports import Mended, Problem
from muniment.proof.findings import Trust
from muniment.proof.inventory import Inventory
from muniment.proof.replay_tables import TableReplay
from muniment.resolve.view import StoreView
from muniment.store import MARKER, Store, objects_at
from muniment.store.blobs import Blobs
from muniment.support.errors import DamageError, InputError
from muniment.support.work import Progress, scratch


def mend(store: Store, files: Sequence[Path], trust: Trust, progress: Progress) -> Mended:
    """From the files or copies of the store given, and then by making tables again from their captures."""
    mended: list[Problem] = []
    while True:  # a blob that lists others, as a seal does, hides their damage until it is mended
        last = _mend_known(store.reopened(), files, trust, progress)
        new = [problem for problem in last.mended if problem not in mended]
        mended += new
        if not (new and last.remaining):
            return Mended(mended, last.remaining)


def _mend_known(store: Store, files: Sequence[Path], trust: Trust, progress: Progress) -> Mended:
    before = Inventory(store)
    faults = before.faults()
    causes = before.described(faults)
    bases = (fault.address for fault in faults.values())
    damaged = list(dict.fromkeys([*bases, *causes, *faults]))  # a base comes first, since it may bring its deltas back

    def take(blobs: Blobs, *, compress: bool) -> None:
        for address in damaged:
            if store.blobs.problem(address) and not blobs.problem(address):
                store.blobs.put_chunks(blobs.chunks(address), compress=compress)

    with scratch() as folder:
        offered = store.overlaid(folder).blobs
        for path in files:
            if (path / MARKER).is_file():  # only a copy of the store has the bytes of a redacted copy
                take(Store(objects_at(str(path), cached=False)).blobs, compress=True)
            elif not acquire(offered, path, str(path), None).address:
                raise InputError(f"There is no file {path}.", "Check the path.")
        take(offered, compress=True)
    if any(map(store.blobs.problem, damaged)):
        with scratch() as folder, suppress(DamageError):
            replay = TableReplay(StoreView.at(store), folder, trust, progress)
            replay.run(lambda source: list(source.definition.fields))
            take(replay.blobs, compress=False)
    after = Inventory(store)
    still_unreadable = after.faults()
    remaining = after.described(still_unreadable)
    mended = [problem for address, problem in causes.items() if address not in remaining]
    for address, fault in faults.items():
        if fault.address in remaining and address not in still_unreadable:
            mended.append(Problem(before.blobs[address], f"{address} could not be read without {fault.address}."))
    return Mended(mended, [*after.problems, *remaining.values()])
