"""All that `add` needs to know of a new source's first capture."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from muniment.acquire.offer import Offer
from muniment.infer import events, keys, kinds, names
from muniment.infer.personal import personal_columns
from muniment.infer.references import Spelling
from muniment.infer.relatives import Referrer, Relatives
from muniment.infer.table import TextTable
from muniment.model.added import ColumnChoice
from muniment.model.captures import Capture
from muniment.model.layout import ReadOptions
from muniment.model.names import find_column, is_event, is_unnamed, names_a_row_number, year_and_month
from muniment.read.members import files_of
from muniment.read.protocol import GEOMETRY
from muniment.read.reading import Reading, open_reading
from muniment.store.blobs import Blobs
from muniment.support.columns import counts_rows
from muniment.support.errors import InputError, suggest
from muniment.support.work import scratch

_FEW = 20
"""In no more rows than this, sales may well be of one day, or have ids that count from 1."""


class Inferred(NamedTuple):
    key: list[str]
    columns: dict[str, ColumnChoice]
    references: Mapping[str, Spelling] = {}
    """By the kind whose ids they spell."""
    referrers: Sequence[Referrer] = ()
    repeats: bool = False
    """The key is no id, so rows that share it are different entities."""
    mode: str | None = None
    effective: str | None = None
    of_this_file: Collection[str] = ()
    """The columns that say nothing of an event: its row's number, or the file's date."""


@contextmanager
def opened(blobs: Blobs, offer: Offer, options: ReadOptions, hints: Sequence[str]) -> Iterator[tuple[Reading, Path]]:
    """What is offered, read as a build would read it, and a scratch folder that lasts as long."""
    if offer.address is None:
        raise InputError(f"There is no file {offer.name}.", "Check the path.")
    capture = Capture(
        number=0,
        address=offer.address,
        name=offer.name,
        size=offer.size,
        collected="",
        acquirer="",
        run=0,
        listed=offer.listed,
        origin=offer.origin,
    )
    with scratch() as folder, files_of(blobs, capture, folder) as files:
        yield open_reading(files, offer.name, options, hints, folder), folder


def infer(
    blobs: Blobs,
    reading: Reading,
    folder: Path,
    key: Sequence[str] | None,
    neighbours: Collection[str] | None,
    *,
    text: bool,
) -> Inferred:
    """The key, if it is None; each column's type, unless `text`; and which columns are personal.

    See `choose_key` for `neighbours`.
    """
    key_columns = [_spelled_as_in(reading, column) for column in key or ()]
    table = TextTable.read(reading, folder)
    personal = personal_columns(table)
    if key is None:
        key_columns = [keys.choose_key(table, reading.name, neighbours, personal)]
        key = key_columns
    return Inferred(list(key), _column_choices(blobs, table, key_columns, personal, text=text))


def infer_related(
    blobs: Blobs,
    reading: Reading,
    folder: Path,
    key: Sequence[str] | None,
    kind: str,
    relatives: Relatives,
    *,
    text: bool,
) -> Inferred:
    """As `infer`, for events or a kind beside the main one, which may refer, be referred to, or have no key."""
    key_columns = [_spelled_as_in(reading, column) for column in key or ()]
    table = TextTable.read(reading, folder)
    if not table.rows and key is None:
        raise InputError(f"{reading.name} holds no records.", "Export or download it again.")
    found = _related(blobs, table, key, key_columns, kind, relatives, text=text)
    if found.repeats:
        # Only now is it known which rows are footnotes. Without them, a column may prove to date every sale.
        records = table.with_usable(found.key, repeats=True)
        if 0 < records.rows < table.rows:
            return _related(blobs, records, key, key_columns, kind, relatives, text=text)
    return found


def _related(
    blobs: Blobs,
    table: TextTable,
    key: Sequence[str] | None,
    key_columns: list[str],
    kind: str,
    relatives: Relatives,
    *,
    text: bool,
) -> Inferred:
    personal = personal_columns(table)
    references = relatives.references(table, personal)
    referring = [column for spelling in references.values() for column in spelling.columns]
    candidates = [column for column in table.sample(1) if not (is_unnamed(column) or column in {*personal, *referring})]

    referrers: list[Referrer] = []
    if not is_event(kind) and (key is None or len(key) == 1):
        shared = list(filter(relatives.has_text_field, candidates))
        referrers = relatives.referrers(table, key_columns or keys.nearly_unique(table, candidates, shared))
    if key is None:
        key_columns = [referrers[0].column] if referrers else _own_key(table, candidates, kind)
    columns = _column_choices(blobs, table, key_columns, personal, text=text)
    found = Inferred(list(key or key_columns), columns, references=references, referrers=referrers)
    if not is_event(kind):
        return found

    changing = _of_this_file(table, columns)
    found = found._replace(mode="updates", of_this_file=changing)
    lasting = {name: choice for name, choice in columns.items() if name not in changing}
    day, amount = events.day_column(lasting), events.amount_column(lasting)
    is_dated = bool(day and columns[day].type != "text" and not (columns[day].null or table.has_blanks(day)))
    # In the main kind, a record with an id could not be put right by one with an earlier `effective`.
    if is_dated and not relatives.is_main:
        found = found._replace(effective=day)
    if key is not None:
        return found

    subject = referring or events.subject_columns(one for one in candidates if one not in changing)
    when = [day] if day else year_and_month(lasting)
    identifying = []
    if key_columns and (found.effective or not (subject and when and amount)):
        # A deed that has one row in this file may cover several parcels in the next, or one parcel twice.
        identifying = list(dict.fromkeys([*key_columns, *subject]))
    elif subject and when and amount:
        # Other columns, such as the building's present use, change while the sale stays the same. A deed's number is
        # passed over without `effective`, since only the days can show that a later release has dropped a sale.
        identifying = [*subject, *when, amount]
    elif changing or relatives.is_main:  # where `key = []` would mean every cell, mapped or not
        identifying = [name for name in lasting if name not in personal]
    if is_dated and day in identifying:
        found = found._replace(effective=day)
    return found._replace(key=identifying, repeats=bool(identifying))


def _of_this_file(table: TextTable, columns: Mapping[str, ColumnChoice]) -> set[str]:
    """Its row numbers and its own date, which will differ in the next release."""
    found = set(events.dates_of_the_file(columns))
    for name in table.sample(1).keys() & columns.keys():
        is_date = columns[name].type in ("date", "timestamp")
        if _is_row_number(table, name) or (is_date and table.rows > _FEW and len(table.distinct(name)) == 1):
            found.add(name)
    return found


def _is_row_number(table: TextTable, column: str) -> bool:
    return names_a_row_number(column) or (table.rows > _FEW and counts_rows(pa.chunked_array(table.cells(column))))


def _own_key(table: TextTable, candidates: Sequence[str], kind: str) -> list[str]:
    if is_event(kind):
        candidates = [one for one in candidates if events.could_identify(one) and not _is_row_number(table, one)]
    elif names.key_rank(kind) != names.KeyRank.PARCEL_ID:
        candidates = [one for one in candidates if names.key_rank(one) > names.KeyRank.RELATED_PARCEL_ID]
    obvious = keys.obvious_among(table, candidates)
    return [obvious] if obvious else []


def _column_choices(
    blobs: Blobs, table: TextTable, key_columns: Sequence[str], personal: set[str], *, text: bool
) -> dict[str, ColumnChoice]:
    table = table.with_usable(key_columns)
    if text:
        columns = {name: kinds.as_published(table.column_traits[name]) for name in table.fields()}
    else:
        columns = kinds.choose_types(blobs, table, key_columns)
    for name in personal.intersection(columns):
        if name in key_columns:  # which the user chose
            comment = "It looks personal, but is in the key, so its cells show in every id, export and tile."
            columns[name] = columns[name]._replace(comment=comment, doubtful=True)
        else:
            # A comment may quote a cell, and the project file is shared more widely than the store.
            columns[name] = columns[name]._replace(personal=True, comment=None, doubtful=False)
    return columns


def with_crs(columns: dict[str, ColumnChoice], crs: str | None) -> dict[str, ColumnChoice]:
    """With a coordinate system that the user gave, every column of shapes becomes a geometry in it."""
    if not crs:
        return columns
    shapes = [
        name for name, choice in columns.items() if "geometry" in (choice.type, choice.nearly) or name == GEOMETRY
    ]
    if not shapes:
        raise InputError("--crs is for shapes, and no column holds any.", "Leave it out.")
    return columns | dict.fromkeys(shapes, ColumnChoice("geometry", crs=crs))


def _spelled_as_in(reading: Reading, column: str) -> str:
    index = find_column((column,), reading.columns)
    if index is None:
        raise InputError(f'{reading.name} has no column "{column}".', suggest(column, reading.columns))
    return reading.columns[index]
