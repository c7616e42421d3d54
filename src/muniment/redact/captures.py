"""Which captures have the targets' records, and what takes the place of their files."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from muniment.model.captures import Capture, Exchange, File, page_name
from muniment.model.citations import is_added
from muniment.model.erasure import Mention
from muniment.model.layout import MEMBER_SPAN, ReadOptions
from muniment.model.state import Table
from muniment.read.formats import format_of
from muniment.read.reading import Reading
from muniment.read.redacted import name_of_reading, reading_of
from muniment.redact.copies import Copier, Copy
from muniment.redact.declared import Declarations
from muniment.redact.targets import ErasedRecords, Finder
from muniment.redact.texts import Search
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError, StoreError
from muniment.support.work import Progress, scratch

CaptureId = tuple[str, int]
"""A source's name and a capture's number."""
_WITH_UNREAD_PARTS = ("gis", "workbook", "pdf")


@dataclass
class Left:
    """What is left of one capture."""

    capture: Capture
    files: set[str] = field(default_factory=set)
    """Those that hold the erased cells."""
    copies: dict[str, str] = field(default_factory=dict)
    """By the name of a reading, or by the address of a worker's page."""
    lost: dict[str, dict[int, set[str]]] = field(default_factory=dict)
    """By the name of a reading, as `Copy.lost`."""
    rows: set[int] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    declarations: Declarations | None = None


@dataclass
class _FileTable:
    """One table of one file, with all the captures and targets that read it."""

    name: str
    how: Table | ReadOptions
    captures: dict[CaptureId, Capture] = field(default_factory=dict)
    targets: list[ErasedRecords] = field(default_factory=list)
    found: set[str] = field(default_factory=set)
    """The columns that their tables took from it."""


class CaptureRedactor:
    """Reads the captures that are `wanted`, and fills `left` for each that loses a file."""

    def __init__(
        self,
        blobs: Blobs,
        targets: Sequence[ErasedRecords],
        search: Search,
        wanted: Callable[[str, Capture], bool],
        progress: Progress,
    ) -> None:
        self._blobs, self._targets, self._search, self._progress = blobs, targets, search, progress
        self._every: dict[CaptureId, Capture] = {}
        for target in targets:
            for source in target.sources:
                for capture in source.surviving_captures:
                    self._every.setdefault((source.name, capture.number), capture)
        self._wanted = {name: capture for name, capture in self._every.items() if wanted(name[0], capture)}
        self._last_copy: dict[str, str] = {}
        """By source, the copy that its next is likely to resemble."""
        self.left: dict[CaptureId, Left] = {}
        self.cells = 0
        self.mentions: list[Mention] = []

    def redact(self, *, looks_elsewhere: bool) -> None:
        """First the captures that have the records. Then any other that has one of the files which must go."""
        concerned = {target.definition.name for target in self._targets if target}
        for (source, _), capture in self._every.items():
            if capture.redacted and capture.redacted.copies and (source, capture.number) not in self._wanted:
                self._last_copy[source] = capture.redacted.copies[0].address
        latest = {source: capture.address for (source, _), capture in self._in_order(self._wanted)}
        done = set()
        for (source, number), capture in self._in_order(self._wanted):
            if source in concerned and capture.stamps:
                self._of_worker((source, number), capture)
            elif source in concerned and capture.address not in done:
                done.add(capture.address)
                self._of_file(capture.address, is_last=looks_elsewhere and capture.address == latest[source])

        going = {address for left in self.left.values() for address in left.files}
        going.update(address for one in self._every.values() if one.redacted for address in one.redacted.files)
        for name, capture in self._in_order(self._wanted) if going else ():
            own = going.intersection(self._files(capture))
            if all(capture.lacks(address) and not self._blobs.is_staged(address) for address in own):
                continue
            if name not in self.left and not capture.stamps:
                self._of_file(capture.address, always=True)
            self.left.setdefault(name, Left(capture)).files |= own

    @staticmethod
    def _in_order(captures: dict[CaptureId, Capture]) -> list[tuple[CaptureId, Capture]]:
        return sorted(captures.items(), key=lambda item: item[1].order)

    def _files(self, capture: Capture) -> dict[str, str]:
        """The name of each of its files or pages, by address."""
        if not capture.listed:
            return {capture.address: capture.name}
        return {file.address: file.name for file in self._blobs.get_json(capture.address, list[File])}

    # Files, and a service's pages

    def _of_file(self, address: str, *, is_last: bool = False, always: bool = False) -> None:
        """If any of its tables loses a cell, the file goes, and so each of them needs a copy."""
        with scratch() as folder:
            tables, unreadable = self._tables_of(address, folder)
            copies = [self._copy(table, folder, is_last) for table in tables]
            going = set()
            for table, (reading, copy) in zip(tables, copies, strict=True):
                if copy.lost:
                    going |= self._files_with_rows(next(iter(table.captures.values())), reading, copy)
            for name, capture in unreadable.items():  # nobody can tell whom it names
                if name in self._wanted and not tables and self._has_original(capture):
                    going.update(self._files(capture))
            if not (going or always):
                return
            for table, (_, copy) in zip(tables, copies, strict=True):
                self._keep(table, copy)
            for name, capture in self._wanted.items():
                if capture.address == address and not capture.stamps:
                    self.left.setdefault(name, Left(capture)).files |= going

    def _keep(self, table: _FileTable, copy: Copy) -> None:
        sources = [source for source, _ in table.captures]
        stored = self._blobs.put_file(copy.path, surely_new=True, like=self._last_copy.get(sources[0]))
        self._last_copy |= dict.fromkeys(sources, stored)
        self.cells += sum(map(len, copy.lost.values()))
        for name in table.captures.keys() & self._wanted.keys():
            left = self.left.setdefault(name, Left(self._wanted[name]))
            left.copies[table.name], left.lost[table.name] = stored, copy.lost
            left.rows.update(copy.lost)
            left.texts |= copy.texts

    def _tables_of(self, address: str, folder: Path) -> tuple[list[_FileTable], dict[CaptureId, Capture]]:
        """Each way in which a file has been read, the latest first; and its captures that cannot be read at all."""
        found: dict[str, _FileTable] = {}
        unread = {name: one for name, one in self._every.items() if one.address == address and not one.stamps}
        captures, readers = dict(unread), defaultdict(list)
        for target in self._targets:
            readers[target.definition.name].append(target)
            for table in (table for source in target.sources for table in source.tables):
                name = target.definition.name, table.capture
                if name in captures:
                    unread.pop(name, None)
                    own = _entry(found, name_of_reading(table.reader, table.layouts), table, target)
                    own.captures[name] = captures[name]
                    own.found.update(
                        column for column in table.found if column and column in table.header and not is_added(column)
                    )
        for name, capture in list(unread.items()):  # it was held, or dropped, so it has never had a table
            target = readers[name[0]][0]
            options = target.definition.options
            with suppress(InputError), self._open(capture, options, [target], folder) as reading:
                if not Finder(target, reading).can_tell_records():
                    continue
                for _ in reading.batches(reading.columns[:1]):  # a fault may show only further on
                    pass
                own = _entry(found, name_of_reading(reading.reader, reading.layouts), options, target)
                own.captures[name] = unread.pop(name)
        return list(found.values()), unread

    def _open(
        self, capture: Capture, how: Table | ReadOptions, targets: Sequence[ErasedRecords], folder: Path
    ) -> AbstractContextManager[Reading]:
        hints: list[str] = []
        for definition in (target.definition for target in targets):
            hints += definition.match.published_names([*definition.match.attributes, *definition.attributes])
        if self._has_original(capture):
            capture = replace(capture, redacted=None)
        return reading_of(self._blobs, capture, how, list(dict.fromkeys(hints)), folder)

    def _has_original(self, capture: Capture) -> bool:
        """A file that was redacted while it was held is on the stage, if the project has offered it again."""
        return not capture.redacted or all(map(self._blobs.is_staged, capture.redacted.files))

    def _copy(self, table: _FileTable, folder: Path, is_last: bool) -> tuple[Reading, Copy]:
        capture = max(table.captures.values(), key=self._has_original)
        self._progress(f"{capture.name}, redacting", 0, None)
        with self._open(capture, table.how, table.targets, folder) as reading:
            if missing := table.found.difference(reading.columns):
                raise StoreError(
                    f'A redacted copy of {capture.name} would lack "{min(missing)}", which a source has read of it.',
                    "Nothing was erased. Withdraw and purge that capture instead.",
                )
            copier = Copier(reading, table.targets, self._search, looks_elsewhere=is_last)
            copy = copier.write(capture.address, folder)
        self.mentions += copy.mentions
        return reading, copy

    def _files_with_rows(self, capture: Capture, reading: Reading, copy: Copy) -> set[str]:
        """All of a capture's files but those that were read whole, and that lost nothing."""
        files = self._files(capture)
        members = {position // MEMBER_SPAN for position in copy.lost}
        if capture.origin and capture.origin.kind != "url":
            going = {page_name(member + 1) for member in members}
            listed = self._blobs.get_json(capture.address, list[File])
            return {file.address for file in listed if file.name in going}
        if not capture.listed or format_of(reading.reader).name in _WITH_UNREAD_PARTS:
            return set(files)
        clean = {layout.member for member, layout in enumerate(reading.layouts) if member not in members}
        return {file.address for file in self._blobs.get_json(capture.address, list[File]) if file.name not in clean}

    # A worker's pages

    def _of_worker(self, name: CaptureId, capture: Capture) -> None:
        targets = [target for target in self._targets if target.definition.name == name[0]]
        declarations = Declarations(self._blobs, capture, targets)
        pages = self._blobs.get_json(str(capture.envelope), list[Exchange])
        for number, page in enumerate(pages):
            with scratch() as folder:
                declarations.find_skipped(number, page, folder)
        left = Left(capture, rows=set(declarations.records), texts=declarations.texts, declarations=declarations)
        for number in sorted({position // MEMBER_SPAN for position in declarations.records}):
            page = pages[number]
            with scratch() as folder:
                path, cells = declarations.copy_page(number, page.address, page.name, folder)
                is_here = self._blobs.is_staged(page.address) or not capture.lacks(page.address)
                if cells or (not path and (is_here or declarations.lost)):
                    left.files.add(page.address)
                    if path:
                        left.copies[page.address] = self._blobs.put_file(path)
            self.cells += cells
        if left.files or declarations.lost:
            self.cells += 0 if left.copies else len(declarations.lost)
            self.left[name] = left


def _entry(found: dict[str, _FileTable], name: str, how: Table | ReadOptions, target: ErasedRecords) -> _FileTable:
    own = found.setdefault(name, _FileTable(name, how))
    if not any(other is target for other in own.targets):
        own.targets.append(target)
    return own
