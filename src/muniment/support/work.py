"""Threads, scratch space and progress. Arrow, DuckDB, zstd and hashlib release the GIL, so threads use every core."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
THREADS = min(os.cpu_count() or 1, 8)
Progress = Callable[[str, int, int | None], None]
"""Told what is being done, how much of it is done, and how much there is if that is known."""


def quietly(task: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""
    pass


def in_order(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in the items' order, worked on in parallel and only a little ahead of the caller."""
    if isinstance(items, Sized) and len(items) < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(THREADS)
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results of `in_order`, as a list."""
    return list(in_order(work, items))


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which is removed when the block ends."""
    with tempfile.TemporaryDirectory(prefix="muniment-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
