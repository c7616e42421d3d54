"""Redacted copies. One takes the place of a captured file of any format, and is read as that file was.

It is a Parquet file of every cell that the reader gave, as text, with each row's position. Its metadata has what else
the reader said. It is not packed, so that the copies of successive releases can be deltas of one another.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from muniment.model.canonical import Frozen, version_of
from muniment.model.captures import ERASED, Capture
from muniment.model.layout import MAX_SLOTS, MEMBER_SPAN, Layout, ReadOptions
from muniment.model.names import find_column, is_unnamed
from muniment.model.state import Table
from muniment.read import versions
from muniment.read.formats import format_of
from muniment.read.members import files_of
from muniment.read.protocol import Batch, ColumnTraits, Sheet
from muniment.read.reading import Reading, open_reading, reopen_reading
from muniment.store.blobs import Blobs
from muniment.store.tables import get_table
from muniment.support.columns import PART_ROWS, blanks, whole
from muniment.support.errors import UnreadableError

POSITION, FAULT = "(position)", "(fault)"
_ABOUT = b"muniment"


class _CopiedSheet(Frozen, frozen=True):
    layout: Layout
    columns: list[str]
    traits: dict[int, ColumnTraits]
    virtual: int
    truncated: bool
    unended: bool
    blank: list[int]


class _About(Frozen, frozen=True):
    notice: str
    original: str
    reader: str
    sheets: list[_CopiedSheet]
    verdicts: dict[str, dict[int, bool]]
    twin_numbers: dict[str, dict[int, int]]


def name_of_reading(reader: str, layouts: Sequence[Layout]) -> str:
    """What tells one table of a file from another, such as a second sheet, whichever source reads it."""
    return version_of(format_of(reader).name, [replace(layout, slots=()) for layout in layouts])


def columns_to_copy(reading: Reading) -> list[str]:
    """All of its columns, apart from those without a name that are known to hold nothing."""
    return [name for name in reading.columns if not is_unnamed(name) or name in reading.unnamed_columns]


def write_copy(path: Path, reading: Reading, original: str, redact: Callable[[Batch], Batch]) -> None:
    """Write all of a reading's records, each batch as `redact` leaves it. Its cells are those of `columns_to_copy`."""
    columns = columns_to_copy(reading)
    schema = pa.schema([(POSITION, pa.int64()), *((name, pa.string()) for name in (FAULT, *columns))])
    with pq.ParquetWriter(
        path,
        schema,
        compression="none",
        use_dictionary=False,
        column_encoding={POSITION: "DELTA_BINARY_PACKED"},
        write_statistics=False,
        store_schema=True,
    ) as writer:
        for batch in map(redact, reading.batches(columns)):
            if len(batch.positions):
                writer.write_table(pa.table([batch.positions, batch.faults, *batch.cells], schema=schema), PART_ROWS)
        about = _About(
            notice=f"A redacted copy, not the published file. Each cell that was destroyed says {ERASED}",
            original=original,
            reader=reading.reader,
            sheets=list(map(_copied, reading.sheets)),
            verdicts=reading.verdicts,
            twin_numbers=reading.twin_numbers,
        )
        writer.add_key_value_metadata({_ABOUT: msgspec.json.encode(about)})


def _copied(sheet: Sheet) -> _CopiedSheet:
    return _CopiedSheet(
        layout=replace(sheet.layout, slots=()),
        columns=sheet.columns,
        traits=dict(sheet.column_traits),
        virtual=sheet.virtual,
        truncated=sheet.truncated,
        unended=sheet.unended,
        blank=[index for index in range(len(sheet.columns)) if index in sheet.blank],
    )


def read_copy(path: Path, name: str) -> Reading:
    """The reading that a redacted copy was made from, without its erased cells."""
    file = pq.ParquetFile(pa.memory_map(str(path)))
    about = msgspec.json.decode(file.metadata.metadata[_ABOUT], type=_About)
    groups: list[list[int]] = [[] for _ in about.sheets]
    for group in range(file.num_row_groups):
        member = 0
        if len(about.sheets) > 1:  # the positions of a lone sheet may count its pages
            member = file.read_row_group(group, [POSITION])[POSITION][0].as_py() // MEMBER_SPAN
        groups[member].append(group)
    sheets = [
        Sheet(
            layout=sheet.layout,
            columns=sheet.columns,
            batches=partial(_batches, file, groups[member], member, sheet.columns),
            column_traits=sheet.traits,
            virtual=sheet.virtual,
            truncated=sheet.truncated,
            unended=sheet.unended,
            blank=set(sheet.blank),
        )
        for member, sheet in enumerate(about.sheets)
    ]
    return Reading(name, versions.current(about.reader), sheets, about.verdicts, about.twin_numbers)


def _batches(
    file: pq.ParquetFile, groups: Sequence[int], member: int, columns: Sequence[str], wanted: Sequence[int]
) -> Iterator[Batch]:
    stored = file.schema_arrow.names
    indexes = [find_column((columns[index],), stored) for index in wanted]
    present = list(dict.fromkeys([0, 1, *(index for index in indexes if index is not None)]))
    for group in groups:
        # By index, since Parquet takes a dot in a name for a path.
        rows = file.reader.read_row_group(group, column_indices=present)
        cells = [blanks(len(rows)) if index is None else whole(rows[stored[index]]) for index in indexes]
        yield Batch(pc.subtract(whole(rows[POSITION]), member * MEMBER_SPAN), cells, whole(rows[FAULT]))


def copy_of_page(blobs: Blobs, capture: Capture, page: str, folder: Path) -> Reading | None:
    """The redacted copy of the worker's page that had this address. None if no reader understood that page."""
    for copy in capture.redacted.copies if capture.redacted else ():
        if copy.name == page:
            return read_copy(blobs.copy(copy.address, folder / "copy"), capture.name)
    return None


def erased_rows(blobs: Blobs, capture: Capture) -> list[int]:
    """The positions of the rows of a capture that have lost cells."""
    if not capture.redacted:
        return []
    return blobs.get_json(capture.redacted.rows, list[int])


def erased_records(blobs: Blobs, capture: Capture, table: Table) -> list[int]:
    """The positions of a table's stored records that are in such rows."""
    rows = pa.array(erased_rows(blobs, capture), pa.int64())
    if not len(rows):
        return []
    found: list[int] = []
    for part in table.parts:
        positions = whole(get_table(blobs, part.records, ["position"])["position"])
        found += positions.filter(pc.is_in(rows_of(table.layouts, positions), rows)).to_pylist()
    return found


def rows_of(layouts: Sequence[Layout], positions: pa.Array) -> pa.Array:
    """`row_of`, for many records."""
    if not layouts[0].slots:
        return positions
    start = pc.multiply(pc.divide(positions, MEMBER_SPAN), MEMBER_SPAN)
    return pc.add(start, pc.divide(pc.subtract(positions, start), MAX_SLOTS))


def has_original(blobs: Blobs, capture: Capture) -> bool:
    """Whether it is read from its own bytes. A held file is judged by those whenever the project offers them again."""
    if not capture.redacted:
        return True
    return capture.status == "held" and all(map(blobs.is_staged, capture.redacted.files))


@contextmanager
def reading_of(
    blobs: Blobs,
    capture: Capture,
    how: Table | ReadOptions,
    hints: Sequence[str],
    folder: Path,
    only: Container[str] | None = None,
) -> Iterator[Reading]:
    """A capture, or its redacted copy, read as a table of it was or else by some options. See `files_of` for `only`."""
    if has_original(blobs, capture):
        with files_of(blobs, capture, folder, only) as files:
            if isinstance(how, Table):
                yield reopen_reading(files, capture.name, how.reader, how.layouts, hints, folder)
            else:
                yield open_reading(files, capture.name, how, hints, folder)
        return
    assert capture.redacted
    copies = {copy.name: copy.address for copy in capture.redacted.copies}
    if not copies:
        problem = f"{capture.name} could not be read, so it was not kept: it may name someone who has been erased."
        raise UnreadableError(problem, "Give the project that file again, or a mended one, and build.")
    address = capture.redacted.copies[0].address
    if isinstance(how, Table):
        address = copies.get(name_of_reading(how.reader, how.layouts), address)
    with blobs.as_file(address, folder) as path:
        yield read_copy(path, capture.name)
