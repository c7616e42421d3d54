"""Whether the bytes of a stamped capture hold the raw text that its worker quoted from them."""

import re
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal, InvalidOperation
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import Exchange
from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions
from muniment.model.names import find_column, fold
from muniment.model.stamps import WRAPPERS
from muniment.model.state import Source
from muniment.proof.findings import Findings
from muniment.read.reading import open_reading
from muniment.resolve.kinds.declared import PagesOfRows
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_name
from muniment.support.columns import trimmed, whole
from muniment.support.errors import InputError
from muniment.support.work import scratch

_Quote = tuple[str, str, int]
"""A field, the name of one of its attributes, and that attribute's slot."""


def misquotes(
    blobs: Blobs,
    source: Source,
    t: int,
    rows: pa.Table,
    fields: Sequence[str],
    findings: Findings,
    most: int | None = None,
) -> dict[tuple[str, int], str]:
    """By field and position, at `most` so many for each page and attribute. What cannot be compared is noted."""
    declared, definition, found = source.capture_of(t).stamps, source.definition, {}
    assert declared
    quotes = {
        (step.rule.field, name[0], definition.slots(step.rule.field)[2 + index])
        for step in definition.steps
        if step.version in declared.steps and step.rule.field in fields
        for index, name in enumerate(step.rule.attributes)
    }
    pages, start = PagesOfRows(blobs, source).of(t), 0
    for run in pc.value_counts(pc.divide(rows["position"], MEMBER_SPAN)).to_pylist():
        page, own = pages[run["values"]], rows.slice(start, run["counts"])
        start += run["counts"]
        with scratch() as folder:
            path = blobs.copy(page.address, folder / "page")
            try:
                cells = _published(path, page, declared.layout, own, {name for _, name, _ in quotes}, folder)
            except InputError:
                cells = {}
        for field, name, slot in sorted(quotes):
            if name not in cells:
                findings.note(f"{source.name}: no reader finds {name} in its bytes, so that too is the worker's word.")
                continue
            for position, quoted, published in islice(_differing(own, slot, cells[name]), most):
                place = f"{page.name} {declared.layout.counts} {position % MEMBER_SPAN}"
                said = "no record" if published is None else f'"{published[:80]}"'
                found[field, position] = f'The worker quoted {name} as "{quoted[:80]}", and {place} has {said}.'
    return found


def _published(
    path: Path, page: Exchange, layout: Layout, rows: pa.Table, names: set[str], folder: Path
) -> dict[str, pa.Array]:
    """Each attribute that a reader finds, aligned with the rows."""
    hints = [wrapper + name for name in names for wrapper in WRAPPERS]
    # Where Muniment read the page for the worker, its choices were recorded. They may not suit the other pages.
    if layout.sheet:  # only the whole layout says whether a workbook's cells were read with the zeros that it shows
        options: ReadOptions = layout
    elif layout.paged:
        options = ReadOptions()
    else:
        options = ReadOptions(*(getattr(layout, name) for name in ReadOptions.__struct_fields__))
    reading = open_reading(path, page.name, options, hints, folder)
    if len(reading.layouts) > 1 or reading.layouts[0].counts != layout.counts:
        return {}
    indexes = {name: find_column(tuple(wrapper + name for wrapper in WRAPPERS), reading.columns) for name in names}
    columns = {name: reading.columns[index] for name, index in indexes.items() if index is not None}
    batches = [[batch.positions, *batch.cells] for batch in reading.batches(list(columns.values()))]
    if not batches:
        return {}
    positions, *cells = (pa.chunked_array(pieces) for pieces in zip(*batches, strict=True))
    start = rows["position"][0].as_py() // MEMBER_SPAN * MEMBER_SPAN
    at = pc.index_in(pc.subtract(rows["position"], start), whole(positions))
    return {name: whole(column.take(at)) for name, column in zip(columns, cells, strict=True)}


def _differing(rows: pa.Table, slot: int, published: pa.Array) -> Iterator[tuple[int, str, str | None]]:
    quoted = trimmed(whole(rows[raw_name(slot)]))
    differs = pc.fill_null(pc.not_equal(quoted, trimmed(published)), True)
    columns = (column.filter(differs).to_pylist() for column in (rows["position"], quoted, published))
    for position, quote, cell in zip(*columns, strict=True):
        if cell is None or _meaning(quote) != _meaning(cell):
            yield position, quote, cell


def _meaning(text: str) -> object:
    """A parser gives the worker 1.5 for 1.50, and writes a list or a time with other spacing."""
    try:
        number = Decimal(text)
        if re.match(r"\s*0[0-9]|\s*[0-9]{16}", text):  # an id, whose every digit counts
            return text.strip()
        return number.normalize(Context(15))
    except (InvalidOperation, ValueError):
        return fold(text.replace("T00:00:00", ""))
