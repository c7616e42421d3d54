"""The receipt of an erasure, for whoever asked for it. It repeats none of the erased text.

It is a checkpoint with more lines, so that `verify --against` and any other reader of C2SP notes can check it.
"""

import re
from collections.abc import Iterator

from muniment.model.erasure import Erased
from muniment.store import Store, home
from muniment.store.checkpoints import Checkpoint, origin_of
from muniment.store.gone import RecordedErasure
from muniment.support.errors import counted


def receipt_text(first: RecordedErasure, erased: Erased, remaining: int) -> str:
    """`first` is the run that began it, and `remaining` is how many blobs could not be removed."""
    lines = [
        "Receipt of an erasure",
        f"By: {first.run.actor}, at {first.run.time}, in run {first.run.position}",
        f"Reason: {first.erasure.reason}",
        *_contents(erased, remaining),
    ]
    return "".join(re.sub(r"[\x00-\x1f]", " ", line) + "\n" for line in lines)


def is_last_writer(store: Store) -> bool:
    """Whether this user signed the latest run, and so can sign a checkpoint of it."""
    head = store.ledger.head()
    return head is not None and head.run.signer == str(home.signer().key(store.id))


def signed(store: Store, position: int, text: str) -> str:
    """A receipt's text, under the checkpoint of a run that this user signed."""
    signer = home.signer()
    checkpoint = Checkpoint(origin_of(store.id), position, bytes.fromhex(store.ledger.entry(position).root))
    return signer.note(store.id, f"{checkpoint.text}{text}Signer: {signer.key(store.id)}\n")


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
