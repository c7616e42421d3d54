"""The receipt of an erasure: a C2SP signed note, for whoever asked for it. It repeats none of the erased text."""

import re
from collections.abc import Iterator

from muniment.model.erasure import Erased
from muniment.store import Store, home
from muniment.store.checkpoints import origin_of
from muniment.store.gone import RecordedErasure
from muniment.support.errors import counted

TITLE = "Muniment receipt of an erasure"


def signed_receipt(store: Store, first: RecordedErasure, erased: Erased, remaining: int) -> str:
    """`first` is the run that began it, and `remaining` is how many blobs could not be removed."""
    signer = home.signer()
    lines = [
        TITLE,
        f"Store: {origin_of(store.id)}",
        f"Run: {first.run.position}, with the ledger's root {store.ledger.entry(first.run.position).root}",
        f"By: {first.run.actor}, at {first.run.time}",
        f"Reason: {first.erasure.reason}",
        f"Signer: {signer.key(store.id)}",
        *_contents(erased, remaining),
    ]
    return signer.note(store.id, "".join(re.sub(r"[\x00-\x1f]", " ", line) + "\n" for line in lines))


def _contents(erased: Erased, remaining: int) -> Iterator[str]:
    yield from (f"Entity: {entity}" for entity in erased.entities)
    if erased.related:
        yield f"Related entities: {erased.related:,}"
    if remaining:
        yield f"NOT YET DESTROYED: {counted(remaining, 'blob')} could not be removed. The erasure is still owed."
    yield f"{'To be destroyed' if remaining else 'Destroyed'}: {erased.in_words}"
    for one in erased.captures:
        kept = f"its redacted copy is {', '.join(one.copies)}" if one.copies else "no copy of it is kept"
        yield f"Capture: {one.source}#{one.number} of {one.date}, {one.address}; {kept}"
    if count := len(erased.elsewhere) + erased.more_elsewhere:
        yield f"Not erased: the same text in {counted(count, 'other place')} of this store"
    yield from (f"May still hold a copy: {line}" for line in erased.deliveries)
    if erased.originals:
        yield f"May still hold a copy: the keeper, in {counted(len(erased.originals), 'original file')}"
    yield "May still hold a copy: the publisher, backups, and copies of the store that have not been brought up to date"
