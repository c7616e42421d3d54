"""The evidence itself, to be shown: a record as it was published with the cells that were used, or a PDF's page."""

import io
from collections import OrderedDict
from contextlib import closing
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.errors import InputError
from muniment.explain.describe import file_of
from muniment.model.answers import Answer, Why
from muniment.model.layout import MEMBER_SPAN, ReadOptions
from muniment.model.names import BOX, fold
from muniment.model.state import Source
from muniment.read.header import is_unnamed
from muniment.read.members import files_of, unpack
from muniment.read.reading import open_reading, reopen_reading
from muniment.resolve.find import find_claim
from muniment.resolve.moment import Moment
from muniment.work import scratch

_KEPT_BYTES = 1 << 30
_NEAR, _SCALE, _MARGIN = 7, 1.6, 3


class ExcerptCell(Answer, frozen=True):
    column: str
    text: str
    used: bool


class Excerpt(Answer, frozen=True):
    reader: str
    cells: list[ExcerptCell]
    image: bytes | None = None
    """A PNG of the page, with the passage boxed."""

    @property
    def near(self) -> list[ExcerptCell]:
        """The cells that were used, the first, and as many beside them as fit a page."""
        used = [n for n, cell in enumerate(self.cells) if cell.used] or [0]
        order = sorted(range(len(self.cells)), key=lambda n: min(abs(n - other) for other in used) if n else 0)
        return [self.cells[n] for n in sorted(order[: max(_NEAR, len(used) + 1)])]


class _Read(NamedTuple):
    reader: str
    rows: pa.Table


class Excerpts:
    """A file is read once, with all of its columns, and then kept for a while."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[object, ...], _Read | None] = OrderedDict()
        self._lock = Lock()

    def of(self, moment: Moment, answer: Why) -> Excerpt | None:
        """None where no reader understands a worker's page."""
        _, _, claim = find_claim(moment, str(answer.token))
        if not (claim.source and claim.record):
            return None
        t, position = claim.first_stated
        if not (read := self._read(moment, claim.source, t, position)):
            return None
        own = position % MEMBER_SPAN if claim.source.definition.stamped else position
        used = {fold(wrapper + name) for name in answer.raw for wrapper in ("", "attributes.", "properties.")}
        for row in read.rows.filter(pc.equal(read.rows.column(0), own)).drop_columns("(position)").to_pylist():
            cells = [
                ExcerptCell(name, text, fold(name) in used)
                for name, text in row.items()
                if name != BOX and (text or not is_unnamed(name))
            ]
            return Excerpt(
                read.reader, cells, self._page(moment, claim.source, t, position, row[BOX]) if BOX in row else None
            )
        return None

    def count(self, moment: Moment, source: Source, t: int, position: int) -> int | None:
        """How many records the file or page of this one has."""
        read = self._read(moment, source, t, position)
        return len(read.rows) if read else None

    def _read(self, moment: Moment, source: Source, t: int, position: int) -> _Read | None:
        file, table = file_of(moment, source, t, source.locator(t, position)), source.tables[t]
        key = source.capture_of(t).address, file and file.address, table.reading
        with self._lock:
            if key not in self._kept:
                self._kept[key] = _read(moment, source, t, position)
                while (
                    len(self._kept) > 1 and sum(read.rows.nbytes for read in self._kept.values() if read) > _KEPT_BYTES
                ):
                    self._kept.popitem(last=False)
            self._kept.move_to_end(key)
            return self._kept[key]

    def _page(self, moment: Moment, source: Source, t: int, position: int, box: str) -> bytes:
        member = source.tables[t].layouts[0].member or ""
        with scratch() as folder, files_of(moment.blobs, source.capture_of(t), folder) as files:
            return _boxed(unpack(files, member.__eq__, folder)[0].path, position // MEMBER_SPAN, box)


def _read(moment: Moment, source: Source, t: int, position: int) -> _Read | None:
    capture, table, definition = source.capture_of(t), source.tables[t], source.definition
    file = file_of(moment, source, t, source.locator(t, position))
    hints = [name for attribute in (*definition.match.attributes, *definition.attributes) for name in attribute]
    with scratch() as folder:
        if definition.stamped and file:
            try:
                path, layout = moment.blobs.copy(file.address, folder / "page"), table.layouts[0]
                reading = open_reading(
                    path, file.name, ReadOptions(), [*hints, *(f"attributes.{n}" for n in hints)], folder
                )
                if reading.layouts[0].counts != layout.counts:
                    return None
                batches = list(reading.batches(reading.columns))
            except InputError:
                return None
        else:
            with files_of(moment.blobs, capture, folder, {file.address} if file else None) as files:
                reading = reopen_reading(files, capture.name, table.reader, table.layouts, hints, folder)
                batches = list(reading.batches(reading.columns))
    names = ["(position)", *reading.columns]
    rows = [pa.table([batch.positions, *batch.cells], names) for batch in batches]
    return _Read(reading.reader.partition("/")[0], pa.concat_tables(rows)) if rows else None


def _boxed(path: Path, index: int, box: str) -> bytes:
    import pypdfium2
    from PIL import ImageDraw

    from muniment.read.pdf import PDFIUM_IN_USE

    left, bottom, right, top = map(float, box.split())
    with PDFIUM_IN_USE, closing(pypdfium2.PdfDocument(path)) as document:
        page = document[index]
        bitmap = page.render(scale=min(_SCALE, 2000 / max(page.get_size())))
        place = bitmap.get_posconv(page).to_bitmap
        (x0, y0), (x1, y1) = place(left - _MARGIN, top + _MARGIN), place(right + _MARGIN, bottom - _MARGIN)
        image = bitmap.to_pil().convert("RGB")
    corners = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    ImageDraw.Draw(image, "RGBA").rectangle(corners, fill=(255, 214, 0, 70), outline=(176, 92, 0, 255), width=3)
    image.save(data := io.BytesIO(), "PNG")
    return data.getvalue()
