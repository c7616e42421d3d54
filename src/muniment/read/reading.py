"""One capture, opened: containers unpacked, a reader chosen, and members with the same columns read as one."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import cast

import msgspec
import pyarrow.compute as pc

from muniment.model.layout import MEMBER_SPAN, SEEMS_UTF8, Layout, ReadOptions
from muniment.model.names import find_column, fold, is_unnamed
from muniment.read import versions
from muniment.read.crs_names import short_name
from muniment.read.formats import format_of
from muniment.read.grouping import MemberRead, choose_table, is_note, own_columns, tables_of
from muniment.read.members import Files, find_members, member_names, other_members, unpack
from muniment.read.next_page import Paging, paging_of
from muniment.read.protocol import Batch, ColumnTraits, Member, Reader, Sheet
from muniment.read.recognise import reader_for
from muniment.read.text import accents_read_as
from muniment.support.columns import blanks
from muniment.support.errors import MunimentError, UnreadableError, listed

_TAIL = 4096
_ERROR_PAGE = re.compile(rb'(?:</html>|[^\n]\{\s*"error[^\n]*\})\s*\Z', re.IGNORECASE)
"""What a proxy leaves after the cut, when the server behind it dies."""


@dataclass(frozen=True)
class Reading:
    """One table, from a sheet for each member. A column that a member lacks is blank there."""

    name: str
    reader: str
    sheets: list[Sheet]
    verdicts: dict[str, dict[int, bool]] = field(default_factory=dict)
    """Of a redacted copy. For each filter, whether it kept each record in which it read a cell that is erased."""
    twin_numbers: dict[str, dict[int, int]] = field(default_factory=dict)
    """Of a redacted copy. For each match rule, which twin each erased record is, which all of its cells decided."""

    @cached_property
    def columns(self) -> list[str]:
        """Every column, with the virtual ones last."""
        first = self.sheets[0]
        extra = [name for name in first.columns[len(own_columns(first)) :] if name not in self.own_columns]
        return _union([self.own_columns + extra, *(sheet.columns for sheet in self.sheets)])

    @cached_property
    def own_columns(self) -> list[str]:
        """The columns whose cells identify a record that has no key."""
        return _union(map(own_columns, self.sheets))

    @cached_property
    def unnamed_columns(self) -> list[str]:
        """The columns without a name that may hold something."""
        return _union(
            [name for index, name in enumerate(sheet.columns) if is_unnamed(name) and index not in sheet.blank]
            for sheet in self.sheets
        )

    @property
    def layouts(self) -> tuple[Layout, ...]:
        """What the reader chose for each member."""
        return tuple(sheet.layout for sheet in self.sheets)

    @property
    def truncated(self) -> bool:
        """Whether the capture says that it lacks some of its records."""
        return any(sheet.truncated for sheet in self.sheets)

    def traits(self, column: str) -> ColumnTraits:
        """What the members and slots that have a column say of it. It has a declared type only if they agree."""
        found = []
        for sheet in self.sheets:
            in_slots = [published for slot in sheet.layout.slots for name, published in slot if name == column]
            for name in in_slots or [column]:
                index = find_column((name,), sheet.columns)
                if index is not None:
                    found.append(sheet.column_traits.get(index, ColumnTraits()))
        if format_of(self.reader).paged:  # a page on which every shape is null says nothing of them
            found = [traits for traits in found if traits.crs] or found
        if len({short_name(traits.crs or "") for traits in found}) > 1:
            problem = f"{self.name}: its members are in different coordinate systems."
            raise UnreadableError(problem, "Make each a source of its own, with `member`.")
        merged = max(found, key=lambda traits: (traits.numeric, traits.epoch), default=ColumnTraits())
        merged = merged._replace(quoted=all(traits.quoted for traits in found))
        if len({traits.declared for traits in found}) > 1:
            return merged._replace(declared=None)
        return merged

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """The records of every member in turn, with these columns."""
        for number, sheet in enumerate(self.sheets):
            indexes = [find_column((column,), sheet.columns) for column in columns]
            try:
                for batch in sheet.batches([index for index in indexes if index is not None]):
                    present = iter(batch.cells)
                    cells = [blanks(len(batch.positions)) if index is None else next(present) for index in indexes]
                    yield batch._replace(positions=pc.add(batch.positions, number * MEMBER_SPAN), cells=cells)
            except MunimentError as error:
                raise error.at(_place(self.name, sheet.layout.member)) from None


def open_reading(files: Files, name: str, options: ReadOptions, hints: Sequence[str], scratch: Path) -> Reading:
    """Work out how to read a file, or several. `hints` are the columns that the project asks for, if any."""
    try:
        members = find_members(files, options, scratch)
    except MunimentError as error:
        raise error.at(name) from None
    parts: list[MemberRead] = []
    for member in members:
        try:
            parts.append(_read_next(parts, member, options, hints, name))
        except UnreadableError:
            if len(members) == 1 or not is_note(member.name):
                raise
    if options.member is None and all(is_note(part.name) for part in parts):
        parts += _read_others(files, options, hints, name, scratch)
    try:
        if not parts:
            raise _nothing_to_read(options.member, member_names(files, scratch))
        table = choose_table(tables_of(parts), hints)
    except MunimentError as error:
        if options.member and len(parts) > 1:
            error.advice = f'"{options.member}" matches them, but their columns differ. Make each a source of its own.'
        raise error.at(name) from None
    return Reading(name, table[0].reader, _sheets(table))


def reopen_reading(
    files: Files, name: str, reader: str, layouts: Sequence[Layout], hints: Sequence[str], scratch: Path
) -> Reading:
    """Read a file again with the choices that were recorded, and today's version of the reader."""
    names = {layout.member or "" for layout in layouts}
    members = {member.name: member for member in unpack(files, names.__contains__, scratch)}
    today = versions.current(reader)
    parts: dict[int, MemberRead] = {}
    for n, layout in enumerate(layouts):
        if member := members.get(layout.member or ""):
            parts[n] = _read(today, member, layout, hints, name)
    if not parts:
        raise UnreadableError(f"{name} no longer has the members that were read.", "Run `muniment verify`.")
    if reader == "json/1":  # which took a page for the whole
        parts = {n: part._replace(paging=Paging()) for n, part in parts.items()}
    sheets = dict(zip(parts, _sheets(list(parts.values())), strict=True))
    # A member that was left out has no records, and the others keep their numbers.
    absent = replace(next(iter(sheets.values())), batches=lambda _: iter(()))
    return Reading(name, today, [sheets.get(n, absent) for n in range(len(layouts))])


def _read_others(
    files: Files, options: ReadOptions, hints: Sequence[str], name: str, scratch: Path
) -> list[MemberRead]:
    """The tables among members with unknown endings. If one is a table, the others with its ending must be too."""
    try:
        members = other_members(files, scratch)
    except MunimentError as error:
        raise error.at(name) from None
    parts: list[MemberRead] = []
    refusals: dict[str, UnreadableError] = {}
    for member in members:
        try:
            parts.append(_read_next(parts, member, options, hints, name))
        except UnreadableError as error:
            if not is_note(member.name):
                refusals.setdefault(PurePosixPath(member.name).suffix.lower(), error)
    for part in parts:
        if refusal := refusals.get(PurePosixPath(part.name).suffix.lower()):
            raise refusal
    return parts


def _nothing_to_read(member: str | None, names: list[str]) -> UnreadableError:
    if not names:
        return UnreadableError("the archive holds no files.", "Download it again.")
    wanted = f'member "{member}"' if member else "table that can be read"
    return UnreadableError(f"the archive holds no {wanted}. It has {listed(names)}.", "Name one with `member`.")


def _read_next(
    earlier: Sequence[MemberRead], member: Member, options: ReadOptions, hints: Sequence[str], name: str
) -> MemberRead:
    """Read a member, which may be the next page of the last of those read `earlier`."""
    reader = versions.current(reader_for(member, member.name or name, options))
    if earlier and options.layer is None:
        before = earlier[-1]
        if before.paging.continues and before.reader == reader:
            # An empty page does not show which of its lists is for the records.
            options = msgspec.structs.replace(options, layer=before.sheet.layout.layer)
    newer = (one for one in options.newer_encodings if accents_read_as(member.path, one))
    options = msgspec.structs.replace(options, encoding=next(newer, options.encoding), newer_encodings=())
    part = _read(reader, member, options, hints, name)
    if _garbles_utf8(options.encoding, member.path):
        layout = msgspec.structs.replace(part.sheet.layout, note=SEEMS_UTF8)
        return part._replace(sheet=replace(part.sheet, layout=layout))
    return part


def _garbles_utf8(encoding: str | None, path: Path) -> bool:
    """Publishers move to UTF-8 without notice, and most code pages take any bytes."""
    if not encoding or codecs.lookup(encoding).name.startswith("utf"):
        return False
    return accents_read_as(path, "utf-8")


def _read(reader: str, member: Member, options: ReadOptions, hints: Sequence[str], name: str) -> MemberRead:
    entry = format_of(reader)
    module = cast(Reader, import_module(entry.module))
    try:
        sheet = module.read(member, options, hints)
    except MunimentError as error:
        raise error.at(_place(name, member.name)) from None
    sheet = replace(sheet, layout=msgspec.structs.replace(sheet.layout, member=member.name or None))
    paging = Paging()
    if sheet.layout.counts == "line":
        sheet = replace(sheet, unended=_stops_in_mid_line(member.path))
    elif entry.paged:
        paging = paging_of(member.path)
    return MemberRead(member.name, reader, sheet, paging)


def _stops_in_mid_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL))
        # NULs are padding, or half of a UTF-16 line end. DOS ends a file with Ctrl-Z.
        tail = file.read().replace(b"\0", b"").rstrip(b" \t\x1a")
    if _ERROR_PAGE.search(tail):
        return True
    if b"\r\n" in tail:
        return not tail.endswith(b"\n")
    return not tail.endswith((b"\n", b"\r"))


def _sheets(parts: list[MemberRead]) -> list[Sheet]:
    """Every page but the last is followed by another, so only the last one's link means that something is missing."""
    last = max(parts, key=lambda part: _natural_order(part.name))
    held = sum(part.paging.held for part in parts)
    falls_short = last.paging.continues or held < last.paging.total
    return [replace(part.sheet, truncated=True) if part is last and falls_short else part.sheet for part in parts]


def _natural_order(name: str) -> str:
    """A key that puts page 2 before page 10."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(20), name)


def _union(lists: Iterable[Sequence[str]]) -> list[str]:
    names: list[str] = []
    seen: set[str] = set()
    for columns in lists:
        new = [name for name in columns if fold(name) not in seen]
        names += new
        seen.update(map(fold, new))
    return names


def _place(name: str, member: str | None) -> str:
    if member:
        return f"{name}, member {member}"
    return name
