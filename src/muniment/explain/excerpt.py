"""The evidence itself, to be shown: a record as it was published with the cells that were used, or a PDF's page."""

import io
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.explain import words
from muniment.explain.basis import is_stamped
from muniment.explain.cited_pages import marked_page
from muniment.explain.describe import file_of
from muniment.model.answers import FileInfo, Why
from muniment.model.captures import File
from muniment.model.citations import boxes_in
from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions, row_of, slot_columns
from muniment.model.names import BOX, fold, is_unnamed
from muniment.model.overviews import Excerpt, ExcerptCell, Neighbour
from muniment.model.rules import Lookup
from muniment.model.stamps import WRAPPERS
from muniment.model.state import Source
from muniment.model.withheld import WITHHELD
from muniment.read.members import files_of, unpack
from muniment.read.pdf_text import PDFIUM_IN_USE
from muniment.read.reading import Reading, open_reading
from muniment.read.redacted import copy_of_page, reading_of
from muniment.resolve.find import find_claim
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError
from muniment.support.work import scratch

_SCALE, _MARGIN = 1.6, 3


class _Read(NamedTuple):
    """A file with all of its columns, after one of positions."""

    reader: str
    rows: pa.Table

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes)

    def at(self, position: int, used: set[str], key: str) -> Excerpt | None:
        index = pc.index(self.rows.column(0), position).as_py()
        if index < 0:
            return None
        around = self.rows[max(index - 1, 0) : index + 2].to_pylist()
        rows = {row.pop("(position)"): row for row in around}
        own = {name: text for name, text in rows.pop(position).items() if text or not is_unnamed(name)}
        box = boxes_in(own.pop(BOX))[0] if BOX in own else None
        cells = [ExcerptCell(name, text, fold(name) in used, text.strip() == key) for name, text in own.items()]
        beside = [
            Neighbour(other % MEMBER_SPAN, [row[name] for name in own])
            for other, row in rows.items()
            if other // MEMBER_SPAN == position // MEMBER_SPAN
        ]
        return Excerpt(reader=self.reader, number=position % MEMBER_SPAN, cells=cells, neighbours=beside, box=box)


def excerpt_of(view: StoreView, answer: Why) -> Excerpt | None:
    """A claim's record as it was published. None if it rests on no record, or no reader understands its page."""
    claim = find_claim(view, str(answer.token)).claim
    if not (claim.source and claim.record) or view.is_withheld(claim.value):
        return None
    read = _kept(view, claim.source, *claim.first_stated)
    if not read:
        return None
    t, position = claim.first_stated
    if claim.source.definition.traits.pages_read_apart:
        position %= MEMBER_SPAN
    else:
        position = row_of(claim.source.tables[t].layouts, position)
    used = {fold(wrapper + name) for name in answer.raw for wrapper in WRAPPERS}
    found = read.at(position, used, claim.record.key)
    if not found:
        return None
    # A part of a key may be a suppressed person's name, so the parts are marked only after that is seen to.
    return _with_keys(_as_shown(view, found, claim.source, t, claim.record.key), claim.source, claim.first_stated)


def _with_keys(excerpt: Excerpt, source: Source, place: tuple[int, int]) -> Excerpt:
    """With a mark on each column that the record's key or its entity is made from, such as borough, block and lot."""
    match, (t, position) = source.definition.match, place
    in_slot = slot_columns(source.tables[t].layouts, position)
    attributes = [attribute for term in (match.key, match.entity) if term for attribute in term.attributes]
    names = {fold(in_slot.get(name, name)) for attribute in attributes for name in attribute}
    if not any(fold(cell.column) in names for cell in excerpt.cells):
        return excerpt
    return replace(excerpt, cells=[replace(cell, key=fold(cell.column) in names) for cell in excerpt.cells])


def _as_shown(view: StoreView, excerpt: Excerpt, source: Source, t: int, key: str) -> Excerpt:
    """Of a file that is withheld, no neighbour is shown, nor any other cell that may be a suppressed person's."""
    mask, capture = view.blobs.mask, source.capture_of(t)
    if not mask:
        return excerpt
    files = [capture.address]
    if capture.listed:
        files = [file.address for file in view.blobs.get_json(capture.address, list[File])]
    if not any(map(mask.has_file, files)):
        return excerpt
    is_suppressed, cells = mask.has_record(source.name, key), []
    for cell in excerpt.cells:
        is_in_doubt = bool(cell.text) and not (cell.used or cell.key)
        if is_in_doubt and (is_suppressed or mask.repeats(cell.text)):
            cells.append(replace(cell, text=WITHHELD))
        else:
            cells.append(cell)
    return replace(excerpt, cells=cells, neighbours=[])


def misquoted(view: StoreView, answer: Why) -> list[str]:
    """Where a worker's page does not hold the raw text that it quoted."""
    from muniment.proof.replay_claims import replay_claims

    def check() -> list[str]:
        claim = find_claim(view, str(answer.token)).claim
        failures = replay_claims(view.blobs.unmasked, [claim], lambda _: False).failures
        return [view.scrubbed(failure.problem) for failure in failures]

    if not (is_stamped(answer) and answer.raw):
        return []
    return view.blobs.recent(("misquoted", answer.token), check)


def row_looked_up(view: StoreView, answer: Why) -> Excerpt | None:
    """The row of a lookup table that gave a value, or None if none can be shown."""
    table = answer.rule and answer.rule.table
    if not (table and table.locator):
        return None
    mapping = find_claim(view, str(answer.token)).claim.mapping
    if not (mapping and mapping.rule.lookup):
        return None
    lookup = mapping.rule.lookup
    read = view.blobs.recent(("rows", lookup), partial(_read_table, view, lookup, table.name))
    position = (int(table.locator.get("page", 1)) - 1) * MEMBER_SPAN + int(words.number(table.locator))
    found = read and read.at(position, {fold(lookup.take)}, "")
    if not found:
        return None
    cells = [replace(cell, key=fold(cell.column) == fold(lookup.match)) for cell in found.cells]
    return replace(found, cells=cells)


def page_of(view: StoreView, answer: Why, edition: str | None = None) -> bytes | None:
    """A PNG of a PDF's page, with the passage marked. `edition` is the address of one that confirms a citation."""
    if marked := marked_page(view, str(answer.token), edition):
        return marked
    claim, found = find_claim(view, str(answer.token)).claim, excerpt_of(view, answer)
    if not (claim.source and found and found.box):
        return None
    t, position = claim.first_stated
    if claim.source.capture_of(t).redacted:
        return None
    member = claim.source.tables[t].layouts[0].member or ""
    with scratch() as folder, files_of(view.blobs, claim.source.capture_of(t), folder) as files:
        return _boxed(unpack(files, member.__eq__, folder)[0].path, position // MEMBER_SPAN, found.box)


def count_records(view: StoreView, source: Source, t: int, position: int) -> int | None:
    """How many records there are in the file or page that holds this one. None if it cannot be read."""
    read = _kept(view, source, t, position)
    return len(read.rows) if read else None


def _kept(view: StoreView, source: Source, t: int, position: int) -> _Read | None:
    file = file_of(view, source, t, source.locator(t, position))
    name = "rows", source.capture_of(t).address, file and file.address, source.tables[t].reading
    return view.blobs.recent(name, partial(_read, view.unmasked(), source, t, position))


def _read_table(view: StoreView, lookup: Lookup, name: str) -> _Read | None:
    from muniment.rules.lookup import open_table, options_of

    with scratch() as folder:
        path = view.blobs.copy(lookup.table, folder / "table")
        return _whole(open_table(path, name, options_of(lookup), [(lookup.match,), (lookup.take,)], folder))


def _whole(reading: Reading) -> _Read | None:
    names = ["(position)", *reading.columns]
    rows = [pa.table([batch.positions, *batch.cells], names) for batch in reading.batches(reading.columns)]
    if not rows:
        return None
    return _Read(reading.reader.partition("/")[0], pa.concat_tables(rows))


def _read(view: StoreView, source: Source, t: int, position: int) -> _Read | None:
    capture, table, definition = source.capture_of(t), source.tables[t], source.definition
    file = file_of(view, source, t, source.locator(t, position))
    hints = definition.match.published_names([*definition.match.attributes, *definition.attributes])
    with scratch() as folder:
        if definition.traits.pages_read_apart and file:
            if capture.lacks(file.address):
                copy = copy_of_page(view.blobs, capture, file.address, folder)
                return _whole(copy) if copy else None
            return _read_page(view, file, table.layouts[0], hints, folder)
        only = {file.address} if file else None
        with reading_of(view.blobs, capture, table, hints, folder, only) as reading:
            return _whole(reading)


def _read_page(view: StoreView, page: FileInfo, declared: Layout, hints: list[str], folder: Path) -> _Read | None:
    """A worker's page. None if no reader understands it, or numbers its records as the worker did."""
    wrapped = [wrapper + name for name in hints for wrapper in WRAPPERS]
    try:
        path = view.blobs.copy(page.address, folder / "page")
        reading = open_reading(path, page.name, ReadOptions(), wrapped, folder)
        if reading.layouts[0].counts == declared.counts:
            return _whole(reading)
        return None
    except InputError:
        return None


def _boxed(path: Path, index: int, box: str) -> bytes:
    import pypdfium2
    from PIL import ImageDraw

    left, bottom, right, top = map(float, box.split())
    with PDFIUM_IN_USE, closing(pypdfium2.PdfDocument(path)) as document:
        page = document[index]
        bitmap = page.render(scale=min(_SCALE, 2000 / max(page.get_size())))
        place = bitmap.get_posconv(page).to_bitmap
        (x0, y0), (x1, y1) = place(left - _MARGIN, top + _MARGIN), place(right + _MARGIN, bottom - _MARGIN)
        image = bitmap.to_pil().convert("RGB")
    corners = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    ImageDraw.Draw(image, "RGBA").rectangle(corners, fill=(255, 214, 0, 70), outline=(176, 92, 0, 255), width=3)
    data = io.BytesIO()
    image.save(data, "PNG")
    return data.getvalue()
