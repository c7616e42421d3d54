"""The series of a source that cites: a table for each of its captures, under each edition that it speaks for.

Its captures are judged as any source's are. Then each accepted one speaks from some day until the next does:
- One with a date speaks from that date.
- One without is a reading of the law, whenever it was typed. The first speaks from the first edition. A later one
  takes the place of the one before it from the same day, unless it answers an amendment. Then it speaks from that.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build.cited_tables import CitingCapture, CitingRow, cited_table, open_citing, unchecked
from muniment.build.citing import Quotation, ReadFrom, Shelf
from muniment.build.sealing import seal_rule_tables
from muniment.build.series import Verdicts, advance
from muniment.build.tabulate import Tabulator
from muniment.model.captures import Capture
from muniment.model.citations import DOCUMENT_READER, Cited, Edition
from muniment.model.state import Convention, Source, SourceDefinition, Summary, Table, Tally
from muniment.read import versions
from muniment.store import Store
from muniment.store.blobs import Blobs
from muniment.support.columns import texts
from muniment.support.work import Progress, scratch


class _Moment(NamedTuple):
    """A day, and the editions that are the law from then."""

    date: str
    in_force: tuple[int, ...]


class _Sheet(NamedTuple):
    """An accepted capture, where its citations were read from, and when it begins to speak."""

    opened: CitingCapture
    read: dict[str, ReadFrom]
    start: _Moment


def judged(
    store: Store,
    definition: SourceDefinition,
    captures: Sequence[Capture],
    before: Source | None,
    verdicts: Verdicts,
    progress: Progress,
) -> Source:
    """A citing source with each of its captures accepted or held. `with_citations` then gives it its tables."""
    if before and _needs_no_judging(before, definition, captures, verdicts):
        return before
    with scratch() as folder:
        trial = store.overlaid(folder).blobs
        source = advance(trial, unchecked(definition), captures, None, verdicts, progress)
        for capture in source.captures:
            if capture.hold and trial.exists(capture.hold.reasons):
                store.blobs.put(trial.get(capture.hold.reasons))
    return Source(definition, source.captures, withdrawn=source.withdrawn)


def _needs_no_judging(
    before: Source, definition: SourceDefinition, captures: Sequence[Capture], verdicts: Verdicts
) -> bool:
    is_build = verdicts.missing is not None
    is_the_same = (before.definition, before.captures) == (definition, tuple(captures))
    return is_build and is_the_same and not any(capture.is_held for capture in captures)


def with_citations(
    blobs: Blobs,
    sources: Sequence[Source],
    stored: Mapping[str, Source],
    progress: Progress,
    permit: Callable[[Source], None] = lambda _: None,
) -> list[Source]:
    """The sources, with the tables of each that cites brought up to date with its documents' editions.

    `stored` has them as the last run left them. `permit` is asked before a source's rules are run.
    """
    by_name = {source.name: source for source in sources}
    found = []
    for source in sources:
        if source.definition.cites:
            before, editions = stored.get(source.name), _editions(source.definition, by_name)
            if before and _is_current(blobs, before, source, editions):
                source = replace(before, captures=source.captures, withdrawn=source.withdrawn)
            else:
                permit(source)
                source = _tabulated(blobs, source, before, Shelf(blobs, editions), progress)
        found.append(source)
    return found


def _editions(definition: SourceDefinition, sources: Mapping[str, Source]) -> tuple[Edition, ...]:
    found = []
    for name in sorted({cite.document for cite in definition.cites.values()}):
        document = sources[name]
        for capture in [] if document.withdrawn else _accepted(document):
            edition = Edition(
                document=name,
                address=capture.address,
                name=capture.name,
                date=capture.date,
                dated=bool(capture.published),
                encoding=document.definition.options.encoding,
            )
            found.append(edition)
    return tuple(sorted(found, key=lambda edition: edition.date))


def _accepted(source: Source) -> list[Capture]:
    return sorted((one for one in source.captures if one.status == "accepted"), key=lambda capture: capture.order)


def _is_current(blobs: Blobs, before: Source, source: Source, editions: tuple[Edition, ...]) -> bool:
    if before.definition != source.definition or _accepted(before) != _accepted(source):
        return False
    if not before.tables:
        return not _accepted(source)
    cited = before.tables[-1].cited
    if not cited or (cited.editions, cited.reader) != (editions, versions.current(DOCUMENT_READER)):
        return False
    is_read_anew = any(table.reader != versions.current(table.reader) or not table.is_intact for table in before.tables)
    return not is_read_anew and _is_sound(blobs, before.tables[-1])


def _is_sound(blobs: Blobs, table: Table) -> bool:
    return not any(map(blobs.problem, set(table.blobs())))


def _tabulated(blobs: Blobs, source: Source, before: Source | None, shelf: Shelf, progress: Progress) -> Source:
    definition, before = source.definition, before or Source(source.definition)
    stored = {(table.capture, table.cited.since): table for table in before.tables if table.cited}
    source = replace(source, tables=(), rule_seals=seal_rule_tables(blobs, definition, before.rule_seals))
    moments = _moments(shelf)
    with scratch() as folder, ExitStack() as stack:
        tabulator = Tabulator(blobs, definition, Replies(blobs, {}), folder, progress, seals=before.seals)
        sheets: list[_Sheet] = []
        for capture in _accepted(source):
            progress(f"{source.name}: {capture.name}, finding its quotes", 0, None)
            opened = stack.enter_context(open_citing(blobs, definition, capture, folder))
            sheets.append(_Succession(tabulator, shelf, moments, sheets[-1] if sheets else None).sheet(opened))
        plan = list(_plan(sheets, moments))
        for sheet, moment in plan:
            cited = Cited(
                since=moment.date,
                editions=shelf.editions,
                in_force=moment.in_force,
                readings=blobs.put_json(sheet.read),
                reader=versions.current(DOCUMENT_READER),
            )
            done = stored.get((sheet.opened.capture.number, moment.date))
            if done and not (done.is_intact and _is_sound(blobs, done)):
                done = None
            table = cited_table(tabulator, source, sheet.opened, cited, shelf, done=done)
            # A new edition leaves earlier tables as they were. The last one tells the next build what is known.
            if done and replace(table, cited=done.cited) == done and len(source.tables) + 1 < len(plan):
                table = done
            source = replace(source, tables=(*source.tables, table))
    return replace(source, summary=_summary(source))


def _moments(shelf: Shelf) -> list[_Moment]:
    """One for each edition. A document's first edition, if it has no date, is taken to have always been the law."""
    firsts = {edition.document: index for index, edition in reversed(list(enumerate(shelf.editions)))}
    current = {name: index for name, index in firsts.items() if not shelf.editions[index].dated}
    found = [_Moment("", tuple(sorted(current.values())))]
    for index, edition in enumerate(shelf.editions):
        current[edition.document] = index
        in_force = tuple(sorted(current.values()))
        if in_force != found[-1].in_force:
            found.append(_Moment(edition.date, in_force))
    return found


def _plan(sheets: Sequence[_Sheet], moments: Sequence[_Moment]) -> Iterator[tuple[_Sheet, _Moment]]:
    """Each sheet at its start, and at each later moment before the next sheet's."""
    order = [moment.in_force for moment in moments]
    for sheet, following in pairwise([*sheets, None]):
        assert sheet
        yield sheet, sheet.start
        for at in range(order.index(sheet.start.in_force) + 1, len(moments)):
            if following and (moments[at].date, at) >= (following.start.date, order.index(following.start.in_force)):
                break
            yield sheet, moments[at]._replace(date=max(moments[at].date, sheet.start.date))


class _Succession:
    """Works out how one capture follows the one before it."""

    def __init__(self, tabulator: Tabulator, shelf: Shelf, moments: Sequence[_Moment], last: _Sheet | None) -> None:
        self._evaluators, self._shelf, self._moments, self._last = tabulator.evaluators, shelf, moments, last
        self._old_read = last.read if last else {}
        self._old_rows = {row.quotation[:2]: row for row in (last.opened.rows if last else ())}

    def sheet(self, opened: CitingCapture) -> _Sheet:
        read = self._read_from(opened)
        if date := opened.capture.published:
            start = self._moment_of(date)
        elif self._last:
            start = self._start_of_revision(opened, read, self._last.start)
        elif self._moments[0].in_force or len(self._moments) == 1:
            start = self._moments[0]._replace(date=min([opened.capture.date, *(one.date for one in self._moments[1:])]))
        else:
            start = self._moments[1]
            if opened.capture.date < start.date:  # the first edition is still to come
                start = self._moment_of(opened.capture.date)
        if self._last and start.date < self._last.start.date:
            start = self._last.start
        return _Sheet(opened, read, start)

    def _moment_of(self, date: str) -> _Moment:
        return _Moment(date, [moment for moment in self._moments if moment.date <= date][-1].in_force)

    def _read_from(self, opened: CitingCapture) -> dict[str, ReadFrom]:
        """A citation that is as it was keeps its place, so that another edition's page cannot bring it back."""
        read = {}
        for document in {row.quotation.document for row in opened.rows}:
            quotations = list(dict.fromkeys(row.quotation for row in opened.rows if row.quotation.document == document))
            meant = {}
            for quotation in quotations:
                if (edition := self._edition_meant(quotation, opened.capture)) is not None:
                    meant[quotation] = edition
            for quotation, found in self._shelf.read_from(document, quotations, meant).items():
                old = self._old_read.get(quotation.name, ReadFrom())
                read[quotation.name] = found if old.place is None else old
        return read

    def _edition_meant(self, quotation: Quotation, capture: Capture) -> int | None:
        """That of its capture's date or, if it replaces a citation that an amendment ended, the latest."""
        editions = self._shelf.of(quotation.document)
        if capture.published:
            return next((index for index in self._moment_of(capture.published).in_force if index in editions), None)
        old = self._old_rows.get(quotation[:2])
        if old and (trail := self._old_trail(old)) and max(trail) != editions[-1]:
            return editions[-1]
        return None

    def _old_trail(self, row: CitingRow) -> list[int]:
        return sorted(self._shelf.trail(row.quotation, self._old_read[row.quotation.name]))

    def _start_of_revision(self, opened: CitingCapture, read: dict[str, ReadFrom], earliest: _Moment) -> _Moment:
        """The first moment from which it can speak without taking away what an earlier edition said."""
        new_rows = {row.quotation[:2]: row for row in opened.rows}
        edition = -1
        for place, old in self._old_rows.items():
            new, was = new_rows.get(place), self._old_trail(old)
            if (new and new.raw == old.raw) or not was or not self._passes(old, self._old_read):
                continue
            holds = []
            if new and self._passes(new, read):
                holds = sorted(self._shelf.trail(new.quotation, read[new.quotation.name]))
            later = [index for index in self._shelf.of(old.quotation.document) if index > was[-1]]
            if holds and holds[0] > was[0]:
                edition = max(edition, holds[0])
            elif later and not holds:
                edition = max(edition, later[0])
        order = [moment.in_force for moment in self._moments]
        for moment in self._moments[order.index(earliest.in_force) + 1 :]:
            if max(moment.in_force) == edition:
                return moment
        return earliest

    def _passes(self, row: CitingRow, read: dict[str, ReadFrom]) -> bool:
        """Whether a row gives a value under the edition that it was read from."""
        found = read[row.quotation.name]
        if found.edition is None:
            return False
        passage, _ = self._shelf.cells(row.quotation, found, [found.edition])
        columns = [texts([cell]) for cell in (*row.raw[:-1], passage)]
        evaluator = self._evaluators[row.quotation.field]
        outcomes = (evaluator.run(columns, 1, Convention(marks)) for marks in ("point", "comma"))
        return any(cells.values[0].as_py() for cells in outcomes)


def _summary(source: Source) -> Summary:
    """Each table is complete, so the last one's counts are those of all that stands."""
    if not source.tables:
        return Summary()
    last = source.tables[-1]
    tally, counts = sum((last.columns[name].tally for name in source.definition.stated), Tally()), last.counts
    return Summary(
        records=counts.records + counts.rejected,
        claims=tally.claims,
        quarantined=tally.quarantined + counts.rejected,
        repeated_keys=counts.repeated,
    )
