"""One capture, opened: containers unpacked, a reader chosen, and members with the same columns read as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import cast

import msgspec
import pyarrow.compute as pc

from muniment.errors import MunimentError, UnreadableError
from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions
from muniment.model.names import find_column, fold
from muniment.read import versions
from muniment.read.formats import recognise
from muniment.read.members import Files, find_members, unpack
from muniment.read.protocol import Batch, Member, Nature, Reader, Sheet, choose


@dataclass(frozen=True)
class Reading:
    name: str
    reader: str
    sheets: list[Sheet]

    @property
    def columns(self) -> list[str]:
        return self.sheets[0].columns

    @property
    def own_columns(self) -> list[str]:
        return self.columns[: len(self.columns) - self.sheets[0].virtual]

    @property
    def layouts(self) -> tuple[Layout, ...]:
        return tuple(sheet.layout for sheet in self.sheets)

    @property
    def truncated(self) -> bool:
        return any(sheet.truncated for sheet in self.sheets)

    def nature(self, column: str) -> Nature:
        found = [sheet.natures.get(find_column((column,), sheet.columns) or 0, Nature()) for sheet in self.sheets]
        if len({nature.crs for nature in found}) > 1:
            problem = f"{self.name}: its members are in different coordinate systems."
            raise UnreadableError(problem, "Make each a source of its own, with `member`.")
        return max(found, key=lambda nature: nature.numeric)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        for number, sheet in enumerate(self.sheets):
            wanted = [cast(int, find_column((column,), sheet.columns)) for column in columns]
            try:
                for batch in sheet.batches(wanted):
                    yield batch._replace(positions=pc.add(batch.positions, number * MEMBER_SPAN))
            except MunimentError as error:
                raise error.at(_place(self.name, sheet.layout.member)) from None


def open_reading(files: Files, name: str, options: ReadOptions, hints: Sequence[str], scratch: Path) -> Reading:
    """Work out how to read a file, or several. `hints` are the columns that the project asks for."""
    try:
        members = find_members(files, options, scratch)
    except MunimentError as error:
        raise error.at(name) from None
    groups: dict[tuple[str, frozenset[str]], list[Sheet]] = {}
    for member in members:
        reader = versions.current(recognise(member, member.name or name, options))
        try:
            sheet = _read(reader, member, options, hints, name)
        except UnreadableError:
            if len(members) > 1 and "readme" in member.name.lower():
                continue
            raise
        groups.setdefault((reader, frozenset(map(fold, sheet.columns))), []).append(sheet)
    readings = {str(sheets[0].layout.member): Reading(name, reader, sheets) for (reader, _), sheets in groups.items()}
    try:
        if not readings:
            wanted = f'member "{options.member}"' if options.member else "table"
            raise UnreadableError(f"the archive holds no {wanted}.", "Name the file inside it with `member`.")
        return readings[choose({member: reading.columns for member, reading in readings.items()}, hints, "member")]
    except MunimentError as error:
        raise error.at(name) from None


def reopen_reading(
    files: Files, name: str, reader: str, layouts: Sequence[Layout], hints: Sequence[str], scratch: Path
) -> Reading:
    """Read a file again with the choices that were recorded, and today's version of the reader."""
    names = {layout.member or "" for layout in layouts}
    members = {member.name: member for member in unpack(files, names.__contains__, scratch)}
    today = versions.current(reader)
    sheets = {
        n: _read(today, members[at], layout, hints, name)
        for n, layout in enumerate(layouts)
        if (at := layout.member or "") in members
    }
    if not sheets:
        raise UnreadableError(f"{name} no longer has the members that were read.", "Run `muniment verify`.")
    # A member that was left out has no records, and the others keep their numbers.
    absent = replace(next(iter(sheets.values())), batches=lambda _: iter(()))
    return Reading(name, today, [sheets.get(n, absent) for n in range(len(layouts))])


def _read(reader: str, member: Member, options: ReadOptions, hints: Sequence[str], name: str) -> Sheet:
    kind = reader.partition("/")[0]
    module = cast(Reader, import_module(f"muniment.read.{versions.MODULES.get(kind, kind)}"))
    try:
        sheet = module.read(member, options, hints)
    except MunimentError as error:
        raise error.at(_place(name, member.name)) from None
    return replace(sheet, layout=msgspec.structs.replace(sheet.layout, member=member.name or None))


def _place(name: str, member: str | None) -> str:
    return f"{name}, member {member}" if member else name
