"""Which two releases of a source are meant, and the rows of each under the rules of the last build."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build.cited_tables import unchecked
from muniment.build.tabulate import Tabulator
from muniment.model.captures import Capture
from muniment.model.rules import Code
from muniment.model.state import Source, Table
from muniment.read import versions
from muniment.resolve.find import find_captures
from muniment.resolve.live import latest_rows, stored_rows
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import view_as_shown
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape
from muniment.support.engine import Database
from muniment.support.errors import InputError, NotFoundError, PurgedError, UncheckedError, choices
from muniment.support.work import Progress

_IN_THE_SERIES = ("accepted", "held")
_CHOICES_SHOWN = 20


def label(source: Source, capture: Capture) -> str:
    """The one name that no other capture shares."""
    return f"{source.name}#{capture.number + 1}"


def find_pair(view: StoreView, before: str, after: str | None) -> tuple[Source, Capture, Capture]:
    """The two that are named, or the only one and its predecessor."""
    source, first = _required(view, before)
    if source.definition.options.document:
        problem = f"{source.name} is a document, and has no records to compare."
        raise InputError(
            problem, "`muniment review` lists the cited passages that changed. `evidence --text` has the rest."
        )
    if source.definition.cites:  # its files are compared as they are, under no edition
        source = replace(source, definition=unchecked(source.definition), tables=())
    if after is None:
        return source, _predecessor(source, first), first
    other, second = _required(view, after)
    if other.name != source.name:
        problem = f'"{before}" is a release of {source.name}, and "{after}" of {other.name}.'
        raise InputError(problem, "Name two of one source. `muniment conflicts` shows where sources disagree.")
    return source, first, second


def _required(view: StoreView, given: str) -> tuple[Source, Capture]:
    if found := find_release(view, given):
        return found
    advice = "Give SOURCE@DATE, SOURCE#NUMBER, its address or its file's name."
    raise NotFoundError(f'There is no release "{given}".', advice)


def find_release(view: StoreView, given: str) -> tuple[Source, Capture] | None:
    """The capture of that name, or the newest of the source of that name. None if it is neither."""
    sources = {ref.name for ref in view.whole.sources}
    if given in sources:
        source = view.source(given)
        offered = [capture for capture in source.captures if capture.status in _IN_THE_SERIES]
        if not offered:
            raise NotFoundError(f"{given} has no release that is accepted or held.", _choices(source))
        return source, max(offered, key=lambda capture: capture.order)
    found = find_captures(view, given)
    if not found:
        name, mark, _ = given.replace("#", "@").partition("@")
        if name and mark:
            raise NotFoundError(f'There is no release "{given}".', _choices(view.source(name)))
        return None
    if len(found) > 1:
        # A date means the release that stands under it, and not one that it replaced.
        found = [(source, capture) for source, capture in found if capture.status in _IN_THE_SERIES] or found
    if len(found) > 1:
        named = ", ".join(_described(source, capture) for source, capture in found[-_CHOICES_SHOWN:])
        raise InputError(f'"{given}" could mean several releases.', f"Say which: {named}.")
    return found[0]


def _described(source: Source, capture: Capture) -> str:
    return f"{label(source, capture)} ({capture.date}, {capture.status})"


def _choices(source: Source) -> str:
    newest_first = sorted(source.captures, key=lambda capture: capture.order, reverse=True)
    return choices(_described(source, capture) for capture in newest_first)


def _predecessor(source: Source, capture: Capture) -> Capture:
    """The release that this one took the place of, or would if it were accepted."""
    earlier = [
        other
        for other in source.captures
        if other.order < capture.order and (other.status in ("accepted", "replaced") or other.is_gone)
    ]
    if not earlier:
        problem = f"{source.name} has no accepted release before {capture.name} ({label(source, capture)})."
        raise NotFoundError(problem, f"Name two releases. {_choices(source)}")
    return max(earlier, key=lambda other: other.order)


@dataclass(frozen=True)
class Loaded:
    """A release that is ready to be queried."""

    blobs: Blobs
    series: Source
    """Its source, with the release's table last."""

    @property
    def table(self) -> Table:
        """The release's own table."""
        return self.series.tables[-1]

    @property
    def capture(self) -> Capture:
        """The release's capture."""
        return self.series.capture_of(-1)

    def rows(self, db: Database, shape: Shape) -> str:
        """Every row of the release, also those that its table leaves in earlier ones because they did not change."""
        if self.table.full:
            return stored_rows(db, self.blobs, self.series, [len(self.series.tables) - 1], shape)
        return latest_rows(db, self.blobs, self.series, shape)


def load(
    view: StoreView, source: Source, capture: Capture, scratch: Path, trust: Callable[[Code], bool], progress: Progress
) -> Loaded:
    """A release that has no table, as a held one has not, is read from its bytes into `scratch`."""
    named = f"{capture.name} ({label(source, capture)}, of {capture.date})"
    if capture.is_gone:
        raise PurgedError(f"{named} was purged, so it cannot be compared.", "`muniment log` has the purge.")
    for t, table in enumerate(source.tables):
        # What an earlier reader misread would look like the publisher's doing.
        if table.capture == capture.number and table.is_intact and table.reader == versions.current(table.reader):
            return Loaded(view.blobs, source.first(t + 1))
    for mapping in source.definition.mappings:
        if (code := mapping.rule.code) and not trust(code):
            problem = f"Reading {named} would run the stored {code.file}, which is not the project's."
            raise UncheckedError(problem, "Run `muniment build` first, or pass --trust.")
    trial = view.store.overlaid(scratch)
    blobs = trial.blobs
    earlier = [one for one in source.tables if one.is_intact and source.captures[one.capture].order < capture.order]
    tabulator = Tabulator(blobs, source.definition, Replies(blobs, source.replies), scratch, progress)
    try:
        table = tabulator.apart(replace(source, tables=tuple(earlier)), capture)
    except InputError as error:
        raise error.at(f"{label(source, capture)} cannot be compared") from None
    series = replace(source, tables=(table,))
    return Loaded(view_as_shown(view.in_store(trial), also=[series]).blobs, series)
