"""One capture, opened: containers unpacked, a reader chosen, and members with the same columns read as one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import cast

import msgspec
import pyarrow.compute as pc

from muniment.errors import MunimentError, UnreadableError
from muniment.model.names import find_column, fold
from muniment.model.state import MEMBER_SPAN, Layout, ReadOptions
from muniment.read import versions
from muniment.read.containers import Unpacker
from muniment.read.protocol import Batch, Member, Reader, Sheet, choose

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".geojson"}
_DATA_SUFFIXES = _JSON_SUFFIXES | {
    *("", ".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".gz")
}
_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}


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

    def is_numeric(self, column: str) -> bool:
        return any(find_column((column,), sheet.columns) in sheet.numeric for sheet in self.sheets)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        for number, sheet in enumerate(self.sheets):
            wanted = [cast(int, find_column((column,), sheet.columns)) for column in columns]
            try:
                for batch in sheet.batches(wanted):
                    yield batch._replace(positions=pc.add(batch.positions, number * MEMBER_SPAN))
            except MunimentError as error:
                raise error.at(_place(self.name, sheet.layout.member)) from None


def open_reading(path: Path, name: str, options: ReadOptions, hints: Sequence[str], scratch: Path) -> Reading:
    """Work out how to read a file. `hints` are the columns that the project asks for."""
    try:
        members = _members(path, scratch, options.member)
    except MunimentError as error:
        raise error.at(name) from None
    groups: dict[tuple[str, frozenset[str]], list[Sheet]] = {}
    for member in members:
        reader = _recognise(member, member.name or name)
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
    path: Path, name: str, reader: str, layouts: Sequence[Layout], hints: Sequence[str], scratch: Path
) -> Reading:
    """Read a file again with the choices that were recorded, and today's version of the reader."""
    names = {layout.member or "" for layout in layouts}
    whole = Member("", path)
    members = {member.name: member for member in Unpacker(whole, scratch).members(whole, names.__contains__)}
    today = versions.current(reader)
    return Reading(name, today, [_read(today, members[layout.member or ""], layout, hints, name) for layout in layouts])


def _members(path: Path, scratch: Path, pattern: str | None) -> list[Member]:
    def wanted(name: str) -> bool:
        if pattern is None:
            return PurePosixPath(name).suffix.lower() in _DATA_SUFFIXES
        return any(spelling == pattern or fnmatch(spelling, pattern) for spelling in (name, PurePosixPath(name).name))

    whole = Member("", path)
    return list(Unpacker(whole, scratch).members(whole, wanted))


def _recognise(member: Member, name: str) -> str:
    with member.path.open("rb") as file:
        start = file.read(4096)
    if start[:4] in _MAGIC:
        return versions.current(_MAGIC[start[:4]])
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    like_json = re.match(rb"[\xef\xbb\xbf\xfe\xff\s]*(\[\s*)?(\{\s*\"|\]\s*$)", start.replace(b"\0", b""))
    return versions.current("json" if like_json or suffix in _JSON_SUFFIXES else "delimited")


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
