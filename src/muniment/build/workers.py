"""Where steps run: in this process, or on the workers of a Dask cluster.

A step reads and writes blobs, and never the ledger. Blobs are named by their content, so a step that is cut short, or
that runs twice, does no harm.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

from muniment.model.rules import ENGINE
from muniment.read.versions import VERSIONS
from muniment.store import Store, objects_at
from muniment.support.errors import InputError, MunimentError, StoreError
from muniment.support.extras import needs
from muniment.support.version import __version__
from muniment.support.work import Progress, quietly

T = TypeVar("T")
R = TypeVar("R")
Step = Callable[[Store, T, Progress], R]
SOFTWARE = __version__, ENGINE, VERSIONS
_CONNECT_SECONDS, _WORKER_SECONDS = 10, 15


class Workers:
    """This process."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def map(self, step: Step[T, R], store: Store, tasks: Sequence[T]) -> list[R]:
        return [step(store, task, self.progress) for task in tasks]


class _Cluster(Workers):
    def __init__(self, client: Any, progress: Progress, cached: bool) -> None:
        super().__init__(progress)
        self._client, self._cached = client, cached

    def map(self, step: Step[T, R], store: Store, tasks: Sequence[T]) -> list[R]:
        from distributed import KilledWorker, as_completed

        if store.is_staged:  # its workers could write only to the store itself
            return super().map(step, store, tasks)
        there = _Elsewhere(step, store, self._cached)
        futures = self._client.map(there, [_Opaque(task) for task in tasks], key="muniment", pure=False)
        try:
            self.progress("on the cluster", 0, len(futures))
            for done, future in enumerate(as_completed(futures, loop=self._client.loop), 1):
                self.progress("on the cluster", done, len(futures))
                if future.status != "finished":
                    future.result()
            return list(self._client.gather(futures))
        except MunimentError:
            raise
        except CancelledError:
            raise StoreError("The connection to the scheduler was lost.", "Nothing was recorded. Try again.") from None
        except Exception as error:
            cause = "a step killed every worker that tried it" if isinstance(error, KilledWorker) else repr(error)
            advice = "Nothing was recorded. Check the workers' memory and their installation, and try again."
            raise StoreError(f"The cluster failed: {cause}.", advice) from error


class _Opaque:
    """Dask would look inside a tuple for tasks of its own."""

    def __init__(self, task: Any) -> None:
        self.task = task


class _Elsewhere:
    def __init__(self, step: Step[Any, Any], store: Store, cached: bool) -> None:
        self._step, self._location, self._id, self._cached = step, store.location, store.id, cached
        self._software = SOFTWARE

    def __call__(self, given: _Opaque) -> Any:
        if self._software != SOFTWARE:
            raise InputError("A worker has another version of Muniment.", "Install the same one on every machine.")
        advice = "Put the store on S3, or in a folder that every machine has at the same path."
        try:
            store = Store(objects_at(self._location, cached=self._cached))
        except MunimentError as error:
            raise StoreError(f"A worker cannot open the store. {error.problem}", advice) from None
        if store.id != self._id:
            raise StoreError(f"A worker finds another store at {self._location}.", advice)
        return self._step(store, given.task, quietly)


@contextmanager
def workers_at(address: str | None, progress: Progress, *, cached: bool = True) -> Iterator[Workers]:
    """`address` is that of a Dask scheduler. Without `cached`, workers read nothing from their own copies."""
    if address is None:
        yield Workers(progress)
        return
    with needs("cluster"):
        from distributed import Client
    try:
        if not address.strip():  # Dask would take that as leave to find or start one
            raise ValueError("it is empty")
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        advice = "Give the address that `dask scheduler` prints, as tcp://HOST:8786."
        raise InputError(f'No Dask scheduler answers at "{address}": {error}.', advice) from None
    with client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            problem = f"The scheduler at {address} had no workers for {_WORKER_SECONDS} seconds."
            raise StoreError(problem, f"Start one with `dask worker {address}`.") from None
        yield _Cluster(client, progress, cached)
