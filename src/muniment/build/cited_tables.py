"""One table of a source that cites: a capture's rows, with the cells that say what each citation was found to be."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build.citing import Quotation, ReadFrom, Shelf
from muniment.build.spool import Opened, make_spool
from muniment.build.tabulate import Tabulator
from muniment.model.canonical import version_of
from muniment.model.captures import ERASED, Capture
from muniment.model.citations import Cited, finding_column, is_added, passage_column
from muniment.model.layout import MEMBER_SPAN
from muniment.model.state import Source, SourceDefinition, Table
from muniment.read.protocol import Batch, Sheet
from muniment.read.reading import Reading
from muniment.read.redacted import reading_of
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_columns
from muniment.support.columns import texts

_Added = Mapping[str, Mapping[int, str]]
"""By column and by position, the cells that are added to a capture's rows."""


class CitingRow(NamedTuple):
    """One citation of a capture, with the raw cells of its field's rule."""

    position: int
    quotation: Quotation
    raw: list[str]


class CitingCapture(NamedTuple):
    """A capture that is open, with its citations."""

    capture: Capture
    reading: Reading
    rows: list[CitingRow]


def unchecked(definition: SourceDefinition) -> SourceDefinition:
    """A source as its files have it, without the passages. The guards judge a new capture by this."""
    mappings = []
    for mapping in definition.mappings:
        if cite := mapping.rule.cite:
            rule = replace(mapping.rule, cite=replace(cite, passage=None), attributes=mapping.rule.attributes[:-1])
            mapping = replace(mapping, rule=rule)
        mappings.append(mapping)
    attributes = tuple(names for names in definition.attributes if not is_added(names[0]))
    return replace(definition, mappings=tuple(mappings), attributes=attributes)


@contextmanager
def open_citing(
    blobs: Blobs, definition: SourceDefinition, capture: Capture, folder: Path, recorded: Table | None = None
) -> Iterator[CitingCapture]:
    """Read a capture's citations. With `recorded`, it is read as that table was."""
    hints = definition.match.published_names([*definition.match.attributes, *definition.attributes])
    with reading_of(blobs, capture, recorded or definition.options, hints, folder) as reading:
        rows = []
        for part in make_spool(
            blobs, definition, capture, folder, opened=Opened(capture.address, reading, as_kept=True)
        ).parts:
            for row in part.to_pylist():
                for field, cite in definition.cites.items():
                    raw = [row[name] for name in raw_columns(definition, field)]
                    page = "" if cite.page is None else raw[cite.page].strip()
                    quotation = Quotation(row["key"], field, cite.document, raw[cite.quote].strip(), page)
                    if quotation.quote not in ("", ERASED):
                        rows.append(CitingRow(row["position"], quotation, raw))
        yield CitingCapture(capture, reading, rows)


def cited_table(
    tabulator: Tabulator,
    earlier: Source,
    opened: CitingCapture,
    cited: Cited,
    shelf: Shelf,
    *,
    done: Table | None,
    recorded: Table | None = None,
) -> Table:
    """A capture's table under some editions. `done` and `recorded` are as for `Tabulator.table`."""
    definition, blobs = tabulator.definition, tabulator.blobs
    read = blobs.get_json(cited.readings, dict[str, ReadFrom])
    added: dict[str, dict[int, str]] = {names[0]: {} for names in definition.attributes if is_added(names[0])}
    for position, quotation, _ in opened.rows:
        passage, finding = shelf.cells(quotation, read[quotation.name], cited.in_force)
        added[passage_column(quotation.field)][position] = passage
        added[finding_column(quotation.field)][position] = finding

    # Every step's name takes in the match's version. With these cells in that, no other edition's step is reused.
    cells = [[name, *own.items()] for name, own in added.items()]
    own = Tabulator(
        blobs,
        replace(definition, match_version=version_of(definition.match_version, cited.since, cells)),
        Replies(blobs, {}),
        tabulator.scratch,
        tabulator.progress,
        opened=Opened(opened.capture.address, _with_cells(opened.reading, added), as_kept=True),
        seals=tabulator.seals.values(),
    )
    # Even a part is taken for the whole, since rows that it left standing would not be checked against an amendment.
    capture = replace(opened.capture, complete=True)
    return replace(own.table(earlier, capture, done, recorded), cited=cited)


def cited_table_again(tabulator: Tabulator, source: Source, t: int, done: Table | None) -> Table:
    """For a replay: find a stored table's citations again in the documents' bytes, and make it anew."""
    stored, blobs = source.tables[t], tabulator.blobs
    assert stored.cited
    shelf = Shelf(blobs, stored.cited.editions)
    with open_citing(blobs, source.definition, source.captures[stored.capture], tabulator.scratch, stored) as opened:
        return cited_table(tabulator, source.first(t), opened, stored.cited, shelf, done=done, recorded=stored)


def _with_cells(reading: Reading, added: _Added) -> Reading:
    sheets = [_sheet_with_cells(sheet, number * MEMBER_SPAN, added) for number, sheet in enumerate(reading.sheets)]
    return Reading(reading.name, reading.reader, sheets, reading.verdicts, reading.twin_numbers)


def _sheet_with_cells(sheet: Sheet, first_position: int, added: _Added) -> Sheet:
    columns, width = [*sheet.columns, *added], len(sheet.columns)

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for batch in sheet.batches([index for index in wanted if index < width]):
            published, positions, cells = iter(batch.cells), batch.positions.to_pylist(), []
            for index in wanted:
                if index < width:
                    cells.append(next(published))
                else:
                    own = added[columns[index]]
                    cells.append(texts([own.get(first_position + position, "") for position in positions]))
            yield batch._replace(cells=cells)

    virtual = sheet.virtual + len(added)
    return dataclasses.replace(sheet, columns=columns, batches=batches, virtual=virtual, truncated=False)
