"""Whether the bytes of a stamped capture hold the raw text that its worker quoted from them.

A worker's commit and a replay both ask here. A page that no reader understands in the worker's way is left to its word.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import Capture, ComparedColumn, Exchange
from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions
from muniment.model.names import find_column
from muniment.model.rules import RuleDefinition
from muniment.model.stamps import WRAPPERS, has_no_rule, step_id
from muniment.model.state import Mapping, Source
from muniment.proof.findings import Findings
from muniment.proof.quoted_objects import as_objects, member_columns, object_passes_for, object_stands_for
from muniment.proof.sameness import passes_for, stands_for
from muniment.read.formats import format_of
from muniment.read.reading import Reading, open_reading
from muniment.read.redacted import copy_of_page
from muniment.resolve.kinds.declared import PagesOfRows
from muniment.rules import types
from muniment.rules.as_given import reading_of
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_columns
from muniment.support.columns import NO_TEXT, blanks, each_distinct, filled, trimmed, whole
from muniment.support.errors import InputError
from muniment.support.work import scratch

_ESRI = "attributes."


class Misquote(NamedTuple):
    """Which of the quotations differs from its page, and how."""

    row: int
    problem: str


class QuotesCompared(NamedTuple):
    """The published cell for each quotation, null where it cannot be read; and the quotations that differ."""

    published: pa.Array
    misquotes: list[Misquote]


class PublishedPage:
    """Some attributes of one of a worker's pages, as a reader finds them."""

    def __init__(
        self,
        blobs: Blobs,
        page: Exchange,
        layout: Layout,
        names: Collection[str],
        *,
        dated: bool = False,
        capture: Capture | None = None,
    ) -> None:
        """`dated` says that some are dates, so that it matters how the page says that they are counted.

        If the `capture` that it is of lacks the page, its redacted copy is read.
        """
        self._dated = dated
        self._name, self._counts = page.name, layout.counts
        self.positions = pa.array([], pa.int64())
        self.cells: dict[str, pa.Array] = {}
        """Of each attribute, if any was found. A cell is null in a row that the reader could not make out."""
        self._found: dict[str, str] = {}
        """The page's own name for each attribute that it has."""
        self._may_be_objects: set[str] = set()
        self.columns: dict[str, ComparedColumn] = {}
        self._last = 0
        """The last line, row or feature that a record can be at."""
        if names and layout.counts != "record":  # a `place` is in the worker's own words
            with scratch() as folder, suppress(InputError):
                if not (capture and capture.lacks(page.address)):
                    self._read(blobs.copy(page.address, folder / "page"), layout, list(names), folder)
                elif copy := copy_of_page(blobs, capture, page.address, folder):
                    self._take(copy, layout, list(names))
                    self._note_columns(copy, list(names))
                    if layout.counts == "line":  # its last record may have had several
                        self._last = MEMBER_SPAN

    def compare(self, name: str, positions: pa.Array, quoted: pa.Array) -> QuotesCompared:
        """Compare the quotations of an attribute with the records at these positions, which are all on this page."""
        if name not in self.cells:
            return QuotesCompared(pa.nulls(len(quoted), pa.string()), [])
        numbers = pc.subtract(positions, pc.multiply(pc.divide(positions, MEMBER_SPAN), MEMBER_SPAN))
        at = self._records_at(numbers)
        published = self.cells[name].take(at)
        doubtful = pc.or_(at.is_null(), pc.fill_null(pc.not_equal(trimmed(quoted), trimmed(published)), False))
        misquotes, rewritten = [], {}
        rows = pc.indices_nonzero(doubtful)
        columns = (column.take(rows).to_pylist() for column in (numbers, quoted, published))
        for row, number, quote, cell in zip(rows.to_pylist(), *columns, strict=True):
            passes, stands = passes_for, stands_for
            if name in self._may_be_objects and quote.startswith("{"):
                passes, stands = object_passes_for, object_stands_for
            if cell is not None and passes(quote.strip(), cell.strip()):
                if stands(quote.strip(), cell.strip()):
                    rewritten[row] = quote
            else:
                place = f"{self._name} {self._counts} {number}"
                said = "no record" if cell is None else f'"{cell.strip()[:80]}"'
                problem = f'The worker quoted {name} as "{quote[:80]}", and {place} has {said}.'
                misquotes.append(Misquote(row, problem))
        if rewritten:  # the worker never had the page's own spelling, so its values are made again without it
            published = pa.array(
                [rewritten.get(row, cell) for row, cell in enumerate(published.to_pylist())], pa.string()
            )
        return QuotesCompared(published, misquotes)

    def _records_at(self, numbers: pa.Array) -> pa.Array:
        """The index of each one's record. A cell may hold line breaks, and any of a record's lines locates it."""
        at = pc.subtract(pc.search_sorted(self.positions, numbers, side="right").cast(pa.int64()), 1)
        found = pc.and_(pc.greater_equal(at, 0), pc.less_equal(numbers, self._last))
        if self._counts != "line":
            found = pc.and_(found, pc.equal(self.positions.take(pc.max_element_wise(at, 0)), numbers))
        return pc.if_else(found, at, pa.scalar(None, pa.int64()))

    def _read(self, path: Path, layout: Layout, names: list[str], folder: Path) -> None:
        reading = open_page(path, self._name, layout, names, folder)
        self._take(reading, layout, names)
        if not self.cells:
            return
        if self._dated and any(column.startswith(_ESRI) for column in self._found.values()):
            # Asked for by their paths, Esri's attributes come without the types that the page gives them.
            reading = open_reading(path, self._name, _options(layout), names, folder)
        self._note_columns(reading, names)
        if layout.counts == "line":
            self._last = max(self._last, _count_lines(path))

    def _note_columns(self, reading: Reading, names: list[str]) -> None:
        for name in names:
            traits = reading.traits(self._found.get(name, name).removeprefix(_ESRI))
            self.columns[name] = ComparedColumn(name, traits.epoch, traits.zone, traits.wall_clock)

    def _take(self, reading: Reading, layout: Layout, names: list[str]) -> None:
        if len(reading.layouts) > 1 or reading.layouts[0].counts != layout.counts:
            return
        indexes = {name: find_column(tuple(wrapper + name for wrapper in WRAPPERS), reading.columns) for name in names}
        columns = {name: reading.columns[index] for name, index in indexes.items() if index is not None}
        members: dict[str, dict[str, str]] = {}
        if format_of(reading.reader).name == "json":
            plain = [name for name in names if name not in columns or not reading.traits(columns[name]).crs]
            members = {name: member_columns(name, columns.get(name), reading.own_columns) for name in plain}
            self._may_be_objects = {name for name in plain if members[name] or name not in columns}
        wanted = [*columns.values(), *(column for own in members.values() for column in own.values())]
        # A reader that finds none of the attributes may have taken another list or header than the worker did.
        found = self._cells_of(reading, list(dict.fromkeys(wanted))) if wanted else {}
        if not found:
            return
        absent = pc.if_else(found[wanted[0]].is_valid(), blanks(len(self.positions)), NO_TEXT)
        for name in names:
            self.cells[name] = found[columns[name]] if name in columns else absent
            if own := members.get(name):
                self.cells[name] = as_objects(self.cells[name], {path: found[own[path]] for path in own})
        self._found = columns
        self._last = self.positions[-1].as_py()

    def _cells_of(self, reading: Reading, columns: list[str]) -> dict[str, pa.Array]:
        """Read these columns, and the positions of the records. It gives none if there is no record."""
        batches = []
        for batch in reading.batches(columns):
            cells = batch.cells
            if batch.faults.null_count < len(batch.faults):  # the worker's parser may have made sense of such a row
                cells = [pc.if_else(batch.faults.is_null(), column, NO_TEXT) for column in cells]
            batches.append([batch.positions, *cells])
        if not any(len(batch[0]) for batch in batches):
            return {}
        self.positions, *found = (whole(pa.chunked_array(pieces)) for pieces in zip(*batches, strict=True))
        return dict(zip(columns, found, strict=True))


class Examined(NamedTuple):
    """What came of comparing some of a table's rows with their pages."""

    misquoted: dict[tuple[str, int], str]
    """The problem, by field and by the row's `id`."""
    readable: list[tuple[Mapping, pa.Table]]
    """For each rule, the `id`, value and published cells of its claims that cite nothing and whose cells were read."""


def examine(
    blobs: Blobs, source: Source, t: int, rows: pa.Table, fields: Sequence[str], findings: Findings
) -> Examined:
    """Compare what these fields quote in some rows of table `t`, each with an `id`. What cannot be read is noted."""
    declared, definition = source.capture_of(t).stamps, source.definition
    assert declared
    steps = [step for step in definition.steps if step.version in declared.steps and step.rule.field in fields]
    names = {name for step in steps for name, *_ in step.rule.attributes}
    dated = any(step.rule.type in types.DATED for step in steps)
    pages = PagesOfRows(blobs, source).of(t)
    misquoted: dict[tuple[str, int], str] = {}
    readable: dict[str, list[pa.Table]] = {}
    for index, on_page in by_page(rows):
        page = PublishedPage(blobs, pages[index], declared.layout, names, dated=dated, capture=source.capture_of(t))
        for step in steps:
            value, step_cell, *raws = raw_columns(definition, step.rule.field)
            own = on_page.select(["id", "position", value, step_cell, *raws])
            own = own.filter(pc.starts_with(own[step_cell], step_id(step.version)))
            columns = {"id": own["id"], "value": own[value]}
            for (name, *_), raw in zip(step.rule.attributes, raws, strict=False):
                columns[raw], differing = page.compare(name, whole(own["position"]), whole(own[raw]))
                misquoted |= {(step.rule.field, own["id"][one.row].as_py()): one.problem for one in differing}
                if columns[raw].null_count > len(differing):
                    findings.note(f"{source.name}: no reader finds {name} in its bytes, so that is the worker's word.")
            stands_alone = pc.and_not(filled(whole(own[value])), pc.match_substring(own[step_cell], "lin:"))
            alone = pa.table(columns).filter(stands_alone).drop_null()
            readable.setdefault(step.version, []).append(_with_dates(alone, step.rule, page))
    found = [(step, pa.concat_tables(readable[step.version])) for step in steps if step.version in readable]
    return Examined(misquoted, found)


def _with_dates(rows: pa.Table, rule: RuleDefinition, page: PublishedPage) -> pa.Table:
    """Only the page says that a cell counts milliseconds, so a date with no rule gets that cell written as a date."""
    if not (len(rows) and has_no_rule(rule) and rule.type in types.DATED):
        return rows
    *_, name = rows.column_names
    written = each_distinct([whole(rows[name])], reading_of(rule, page.columns[rule.attributes[0][0]]))
    return rows.drop_columns(name).append_column(name, written.values)


def misquotes(
    blobs: Blobs, source: Source, t: int, rows: pa.Table, fields: Sequence[str], findings: Findings
) -> dict[tuple[str, int], str]:
    """The problems that `examine` finds, by field and position."""
    return examine(blobs, source, t, rows.append_column("id", rows["position"]), fields, findings).misquoted


def by_page(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """The index of each page that these rows are on, and its rows."""
    pages = whole(pc.divide(rows["position"], MEMBER_SPAN))
    if not pc.all(pc.less_equal(pages[:-1], pages[1:]), min_count=0).as_py():
        rows = rows.sort_by("position")
        pages = pages.sort()
    start = 0
    for run in pc.value_counts(pages).to_pylist():
        yield run["values"], rows.slice(start, run["counts"])
        start += run["counts"]


def open_page(path: Path, name: str, layout: Layout, attributes: Collection[str], folder: Path) -> Reading:
    """Read a worker's page for these attributes. Raises InputError if no reader understands it."""
    hints = [wrapper + attribute for attribute in attributes for wrapper in WRAPPERS]
    return open_reading(path, name, _options(layout), hints, folder)


def _options(layout: Layout) -> ReadOptions:
    """Where Muniment read the page for the worker, its choices were recorded. They may not suit the other pages."""
    if layout.sheet:  # only the whole layout says whether a workbook's cells were read with the zeros that it shows
        return layout
    if layout.paged:
        return ReadOptions()
    return ReadOptions(*(getattr(layout, name) for name in ReadOptions.__struct_fields__))


def _count_lines(path: Path) -> int:
    with path.open(encoding="latin-1") as file:
        return sum(1 for _ in file)
