"""What workers had captured when their runs failed. No run names these blobs, but an attempt on a source does."""

from collections.abc import Iterator

from muniment.store import Store


def kept_blobs(store: Store) -> Iterator[tuple[tuple[str, ...], set[str]]]:
    """The sources of each failed run whose pages no purge has removed, and the addresses of its blobs."""
    for attempt in store.attempts.every():
        if attempt.kept and store.blobs.exists(attempt.kept.envelope):
            pages = {page.address for page in store.envelope(attempt.kept.envelope)}
            yield attempt.sources, {attempt.kept.address, attempt.kept.envelope, *pages}
