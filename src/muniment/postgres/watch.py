"""Letting `status` know that a table which was published before could not be brought up to date."""

from collections.abc import Iterator
from contextlib import contextmanager

from muniment.build.tried import Tried
from muniment.explain.deliveries import watched
from muniment.model.attempts import Outcome, republishing
from muniment.postgres.connection import options_of
from muniment.resolve.view import StoreView
from muniment.support.errors import UnapprovedError


@contextmanager
def watching_publish(view: StoreView, actor: str | None, dsn: str, table: str) -> Iterator[None]:
    """Records an attempt if the block fails. A database's own words may quote a value, so they are not kept."""
    options = options_of(dsn)

    def note(outcome: Outcome, problem: str, advice: str) -> None:
        tried = Tried(view.store, actor)
        for delivery in _earlier_publishes(view, options, table):
            tried.note(republishing(delivery), outcome, problem, advice)
        tried.record()

    try:
        yield
    except UnapprovedError as error:
        note("held", error.problem.rstrip("."), error.advice)
        raise
    except Exception:
        note("failed", "its last publish stopped at an error", "Publish again to see the error, and mend that.")
        raise


def _earlier_publishes(view: StoreView, options: dict[str, str], table: str) -> list[int]:
    """The runs that last published the table. The server may be down, so only the names can tell which it is."""
    found = {}
    for run, one in watched(view):
        database, _, name = one.table.partition(" ")
        same_name = table in (name, name.partition(".")[2])
        if one.kind == "publish" and same_name and options.get("dbname", database) == database:
            found[run.position] = one.server
    server = f"{options.get('host')}:{options.get('port', 5432)}"
    return [position for position, other in found.items() if other == server] or list(found)
