"""Which of a capture's members make one table, and which of its tables is meant."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from muniment.model.names import fold
from muniment.read.choice import without_helpers
from muniment.read.formats import XML_ENDINGS, format_of
from muniment.read.next_page import Paging
from muniment.read.protocol import Sheet, choose

_ABOUT_THE_DATA = re.compile(r"read[ _-]?me|meta[ _-]?data|data[ _-]?dictionary|liesmich|lisez[ _-]?moi|leeme")
_PROSE = re.compile(
    r"(licen[cs]e|licencia|lizenz|copying|copyright|terms.*|disclaimer|notes?|notice|changelog|citation|info|about"
    r"|version|manifest|datapackage|schema)(\.txt|\.json)?"
)


class MemberRead(NamedTuple):
    """A member, read."""

    name: str
    reader: str
    sheet: Sheet
    paging: Paging


def own_columns(sheet: Sheet) -> list[str]:
    """A sheet's columns, without the virtual ones."""
    return sheet.columns[: len(sheet.columns) - sheet.virtual]


def is_note(name: str) -> bool:
    """Whether a member's name says that it describes the data."""
    own_name = PurePosixPath(name).name.lower()
    return "readme" in name.lower() or bool(_ABOUT_THE_DATA.search(own_name) or _PROSE.fullmatch(own_name))


def tables_of(parts: Sequence[MemberRead]) -> list[list[MemberRead]]:
    """Members with the same columns are one table. So are the pages of a feed, which leave out what is null."""
    tables: list[list[MemberRead]] = []
    by_columns: dict[tuple[str, frozenset[str]], list[MemberRead]] = {}
    table: list[MemberRead] = []
    for part in parts:
        key = part.reader, _folded(part)
        if not (table and _is_next_page(table, part)):
            table = by_columns.get(key, [])
        if not table:
            tables.append(table)
        table.append(part)
        by_columns.setdefault(key, table)
    return tables


def choose_table(tables: list[list[MemberRead]], hints: Sequence[str]) -> list[MemberRead]:
    """The table that has the wanted columns, or the only real one. Raises UnreadableError if several could be meant."""
    named = {table[0].name: table for table in tables}
    columns: dict[str, Sequence[str]] = {
        name: [column for part in table for column in part.sheet.columns] for name, table in named.items()
    }
    notes = [name for name, table in named.items() if all(map(_is_helper, table))]
    columns = without_helpers(columns, hints, notes)
    if hints:  # publishers often put a KML or GML copy beside a layer
        copies = [name for name in columns if PurePosixPath(name).suffix.lower() in XML_ENDINGS]
        columns = without_helpers(columns, hints, copies)
    return named[choose(columns, hints, "member")]


def _is_helper(part: MemberRead) -> bool:
    is_prose = len(part.sheet.columns) == 1 and PurePosixPath(part.name).suffix.lower() in ("", ".txt")
    return is_note(part.name) or is_prose or not part.sheet.columns


def _folded(part: MemberRead) -> frozenset[str]:
    return frozenset(map(fold, own_columns(part.sheet)))


def _is_next_page(table: list[MemberRead], part: MemberRead) -> bool:
    before = table[-1]
    if before.reader != part.reader or not format_of(part.reader).paged:
        return False
    if before.paging.continues:
        return True
    # Pages that name no next one are known by their numbered names, and by sharing most of their attributes.
    if re.sub("[0-9]+", "0", before.name) != re.sub("[0-9]+", "0", part.name):
        return False
    known, own = _folded(table[0]) | _folded(before), _folded(part)
    return own <= known or known <= own or 2 * len(own & known) > len(own | known)
