"""What a fetch is asked to do, and what it brings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from muniment.acquire.http import Client
from muniment.acquire.journal import Journal
from muniment.model.captures import Exchange, Origin
from muniment.store.objects import Objects
from muniment.support.work import Progress, quietly


class Fetched(NamedTuple):
    files: list[Exchange]
    """What the capture is made of."""
    checks: list[Exchange]
    """What was asked only to know whether it is complete."""
    shortfall: str | None = None


@dataclass
class FetchPlan:
    origin: Origin
    objects: Objects
    task: str = ""
    page_size: int | None = None
    limit: int | None = None
    progress: Progress = quietly
    next_link: Callable[[Path], str | None] = lambda path: None
    """Finds in a file the address of its next page. That takes a reader, and readers are above this package."""
    earlier: Sequence[Exchange] = ()
    """The replies of the source's last capture."""
    journals: list[Journal] = field(default_factory=list)

    def resume(self, client: Client, *version: object) -> None:
        """Take up an unfinished fetch, if the service shows no sign of having changed since."""
        client.journal = Journal(self.objects, self.origin, repr(version))
        self.journals.append(client.journal)
