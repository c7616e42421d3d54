"""A capture: where it came from, what it is made of, and whether it was let in."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from muniment.model.canonical import Frozen
from muniment.model.clock import END_OF_TIME, day_of
from muniment.model.layout import Layout
from muniment.model.runs import Named
from muniment.model.tokens import prefix_of

ERASED = "[erased by Muniment]"
"""What stands in the place of a cell, or of typed text, that an erasure destroyed. No rule is given it."""


class Origin(Frozen, frozen=True):
    """Where a network source is fetched from. Credentials are named, never held."""

    kind: Literal["url", "arcgis", "socrata"]
    urls: tuple[str, ...]
    filter: str | None = None
    query: tuple[tuple[str, str], ...] = ()


class File(Frozen, frozen=True):
    """One of the files or pages of a capture that has several. The capture's own blob is the list of these."""

    name: str
    address: str


def page_name(number: int) -> str:
    """What a service's page is called in its capture, from 1."""
    return f"page-{number:05d}.json"


class Exchange(Frozen, frozen=True):
    """One request and its reply. A capture's envelope is the list of these."""

    name: str
    address: str
    size: int
    time: str
    method: str
    url: str
    loaded_url: str
    headers: dict[str, str]
    body: str | None = None
    canonical_url: str | None = None
    verbatim: bool = True
    """False where a worker gave parsed data, which is kept as canonical JSON."""
    status: int = 200
    """Other than 200 only for a geocoder's way of saying that it found nothing."""

    def with_texts(self, change: Callable[[str], str]) -> "Exchange":
        """With a change to each of its texts that could name a person."""
        return replace(
            self,
            name=change(self.name),
            url=change(self.url),
            loaded_url=change(self.loaded_url),
            canonical_url=self.canonical_url and change(self.canonical_url),
            body=self.body and change(self.body),
            headers={name: change(text) for name, text in self.headers.items()},
        )


class ComparedColumn(Frozen, frozen=True):
    """An attribute whose quotations a reader has found in a worker's pages, and how those say that it counts time."""

    attribute: str
    epoch: bool = False
    zone: str | None = None
    wall_clock: bool = False


class Stamps(Frozen, frozen=True):
    """What a worker declared of a capture."""

    parts: tuple[str, ...]
    layout: Layout
    first: str
    """The address of its first page. Tokens are handed out before the last one is known."""
    occurrence: int
    """How many of the captures that the worker saw began with that page."""
    seen: int
    """How many of the source's captures the worker saw. It can confirm no claim of a later one."""
    whole: bool
    steps: tuple[str, ...]
    """The versions of the rules that it names."""
    rejects: str | None = None
    """The address of a table of the records that went to quarantine whole."""
    compared: tuple[ComparedColumn, ...] = ()


class Guards(Frozen, frozen=True):
    """How far a new publication may differ from its predecessor before it is held."""

    vanished: float = 0.1
    blank_rise: float = 0.2
    min_records: int = 10


class Hold(Frozen, frozen=True):
    """Why a capture waits for a person."""

    reasons: str
    """The address of their list, since one may quote a cell."""
    basis: str
    """What it was judged against. It is judged again when that changes."""
    readable: bool = True
    missing: tuple[str, ...] = ()
    """The dates of the releases that had gone from the project file, if that is a reason."""
    cut: bool = False
    """One reason is that the file looks cut short."""


class Redaction(Frozen, frozen=True):
    """What an erasure did to a capture."""

    run: int
    files: tuple[str, ...]
    """The addresses of its files or pages that are not kept."""
    copies: tuple[Named, ...]
    """A redacted copy for each way in which it has been read, the latest first. For a worker, one for each page."""
    rows: str
    """The address of the list of the positions of the rows that lost cells."""
    ranks: tuple[tuple[int, int], ...] = ()
    """Where such rows share a key, the position of each and its place among them: see `resolve.row_order`."""

    @property
    def blobs(self) -> list[str]:
        """The addresses of what is kept in the place of those files."""
        return [self.rows, *(copy.address for copy in self.copies)]


class Capture(Frozen, frozen=True):
    """One publication of a source, as it was received. `address` is the hash of its bytes."""

    number: int
    """Its place among its source's captures in the order of recording, from 0."""
    address: str
    name: str
    size: int
    collected: str
    acquirer: str
    run: int
    published: str | None = None
    occurrence: int = 0
    complete: bool = True
    status: Literal["new", "accepted", "held", "replaced", "dropped", "withdrawn", "purged"] = "new"
    """`replaced` by a reissue; `dropped` when the project stopped offering it before it was accepted."""
    passed: bool = False
    """It has passed the guards, and is not put to them again."""
    hold: Hold | None = None
    by: str | None = None
    """For one without a date, that of a later capture which was given its own afterwards."""
    listed: bool = False
    """Its blob lists several files."""
    origin: Origin | None = None
    envelope: str | None = None
    shortfall: str | None = None
    """Why what was fetched is not the whole."""
    stamps: Stamps | None = None
    undoes: int | None = None
    """It is an earlier file, from a checkout that never had the later one which this run brought."""
    ends_held: bool = False
    """A worker's values stand, but too many keys would end with it. So it counts as partial until it is accepted."""
    speaks_from: str | None = None
    """Never stored. `Source.capture_of` sets it for a table that the edition of a cited document dates."""
    redacted: Redaction | None = None
    """Cells of it were erased. Then `address` is still that of the original, which the store no longer has."""

    def lacks(self, address: str) -> bool:
        """Whether an erasure took this file or page of it."""
        return self.redacted is not None and address in self.redacted.files

    @property
    def is_held(self) -> bool:
        """Whether it waits for a person."""
        return self.status == "held" or (self.status == "accepted" and self.ends_held)

    @property
    def is_gone(self) -> bool:
        """Whether its bytes have been removed from the store."""
        return self.status == "purged"

    @property
    def file_lists(self) -> list[str]:
        """The addresses of its blobs that list others: its own if it is several files, and that of its envelope."""
        addresses = []
        if self.listed:
            addresses.append(self.address)
        if self.envelope:
            addresses.append(self.envelope)
        return addresses

    @property
    def prefix(self) -> str:
        """How the tokens of its claims begin."""
        return prefix_of(self.stamps.first if self.stamps else self.address)

    @property
    def records_from(self) -> Stamps | str:
        """What its records are made from: a worker's declarations, or else the bytes at its address."""
        return self.stamps or self.address

    @property
    def is_project_file(self) -> bool:
        """Whether it was taken from a file that the project names, which is then its `name`."""
        return not (self.origin or self.stamps)

    def is_whole(self, accepted_as_part: bool) -> bool:
        """Whether it holds all of its source. A worker says so itself."""
        if self.stamps:
            return self.stamps.whole and not accepted_as_part
        return not (self.shortfall or accepted_as_part)

    def could_confirm(self, earlier: int) -> bool:
        """Whether it can confirm the claims of the capture with this number. A worker must have seen that."""
        return not self.stamps or earlier < self.stamps.seen

    @property
    def date(self) -> str:
        """The day of its publication, or else of its collection, but no later than `by`."""
        return self.speaks_from or self.published or min(day_of(self.collected), self.by or END_OF_TIME)

    @property
    def order(self) -> tuple[str, str, int]:
        """Its place in the series. A worker may stamp again what it collected long ago."""
        collected = self.collected if self.stamps else ""
        return self.date, collected, self.number


def occurrences(captures: Sequence[Capture]) -> dict[int, int]:
    """For each capture's number, how many before it in the series have its address."""
    seen, found = Counter[str](), {}
    for capture in sorted(captures, key=lambda capture: capture.order):
        found[capture.number] = seen[capture.address]
        seen[capture.address] += 1
    return found
