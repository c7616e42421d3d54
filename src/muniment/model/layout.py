"""How a capture is read, and where in it a record is."""

from collections.abc import Mapping, Sequence
from typing import Literal

from muniment.model.canonical import Frozen

MEMBER_SPAN = 10**9
"""A position is `member * MEMBER_SPAN + line`, counting a capture's members from 0."""
TABLE_SPAN = 10**14
"""An origin is `table * TABLE_SPAN + position`, counting a source's tables from 0."""
MAX_PAGES = TABLE_SPAN // MEMBER_SPAN
MAX_SLOTS = 20
"""Where rows have slots, `line * MAX_SLOTS + slot` takes the place of a position's line, counting slots from 0."""
SEEMS_UTF8 = "it seems to be in UTF-8, which `encoding` would garble"
"""A layout's `note`."""


class ReadOptions(Frozen, frozen=True):
    """What a user may settle when a file is ambiguous."""

    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    sheet: str | None = None
    layer: str | None = None
    member: str | None = None
    pattern: str | None = None
    """For a PDF: a regular expression whose named groups are the columns."""
    spans: tuple[tuple[str, int, int], ...] = ()
    """For fixed-width text: each column's name, and its first and last character, from 1."""
    skip_lines: int | None = None
    """How many lines or rows come before the header or, where there is none, before the records."""
    columns: tuple[str, ...] = ()
    """The names of the columns of a table that has no header."""
    short_rows: Literal["pad"] | None = None
    newer_encodings: tuple[str, ...] = ()
    """A file that is valid in one of these is read in that, and any other in `encoding`."""
    document: bool = False
    """It is cited, and has no records."""


class Layout(ReadOptions, frozen=True):
    """What a reader chose for one member of a capture. Replay reads with the same choices."""

    counts: Literal["line", "row", "feature", "match", "record"] = "line"
    header: int | None = None
    width: int | None = None
    padded: bool = False
    paged: bool = False
    """Its positions count pages, where others count members."""
    narrowed: bool = False
    """It lacks the columns that its service was not asked for."""
    times: tuple[tuple[str, str, str], ...] = ()
    """The columns that ArcGIS compares as times: each one's name, Esri's name for its type, and its IANA zone."""
    zoneless: bool = False
    """The layer answers only a query that admits that the zone of its dates is unknown."""
    note: str | None = None
    """Why a choice was made, where the file gave reason to doubt it."""
    numbers: tuple[str, ...] = ()
    """The columns that a service compares as numbers."""
    extra_headers: int = 0
    """How many rows under the header name the columns again, as in another language."""
    quote_assumed: bool = False
    """No setting gave `quote`, so a quoted cell that looks like several rows is in doubt."""
    zeros: bool = False
    """A workbook's numbers have the leading zeros that it shows."""
    slots: tuple[tuple[tuple[str, str], ...], ...] = ()
    """For each slot of a row, its own columns: each as the project names it, `PRICE_{slot}`, and as the file does."""
    by_group: bool = False
    """Each group of a PDF's pattern has its own box, and a match may run over a page."""


def layout_at(layouts: Sequence[Layout], position: int) -> Layout:
    """Pages share one layout, and the members of an archive each have their own."""
    return layouts[0 if layouts[0].paged else position // MEMBER_SPAN]


def row_of(layouts: Sequence[Layout], position: int) -> int:
    """The position that a reader gives a record's row. It is the record's own, unless rows have slots."""
    if not layout_at(layouts, position).slots:
        return position
    index, number = divmod(position, MEMBER_SPAN)
    return index * MEMBER_SPAN + number // MAX_SLOTS


def slot_columns(layouts: Sequence[Layout], position: int) -> dict[str, str]:
    """The file's names for the columns of a record's slot, by their names in the project."""
    slots = layout_at(layouts, position).slots
    if position % MAX_SLOTS >= len(slots):
        return {}
    return dict(slots[position % MAX_SLOTS])


def locate(layouts: Sequence[Layout], position: int) -> dict[str, int | str]:
    """Where a position is in its capture, as in `{"line": 7, "member": "roll.csv"}`."""
    index, number = divmod(row_of(layouts, position), MEMBER_SPAN)
    layout = layout_at(layouts, position)
    where: dict[str, int | str | None] = {"member": layout.member, "sheet": layout.sheet}
    if layout.slots:
        where["slot"] = position % MAX_SLOTS + 1
    found = {"page": index + 1 if layout.paged else None, layout.counts: number} | where
    return {name: given for name, given in found.items() if given}


def in_words(locator: Mapping[str, int | str], between: str = " ") -> str:
    """A locator as text, such as `line 7 member roll.csv`."""
    return between.join(f"{word} {given}" for word, given in locator.items())
