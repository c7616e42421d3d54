"""What is left of a worker's capture: of its declarations, and of the pages that its erased records are on."""

import secrets
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model import stamps
from muniment.model.captures import ERASED, Capture, Exchange
from muniment.model.layout import MEMBER_SPAN
from muniment.model.names import fold
from muniment.model.state import SourceDefinition
from muniment.proof.quotes import open_page
from muniment.read.protocol import Batch
from muniment.read.reading import Reading
from muniment.read.redacted import columns_to_copy, copy_of_page, write_copy
from muniment.redact.copies import erase_cells
from muniment.redact.skipped import has_an_id, skipped_rows
from muniment.redact.tables import with_cells
from muniment.redact.targets import ErasedRecords
from muniment.resolve.kinds.declared import read_interim
from muniment.store.blobs import Blobs
from muniment.store.tables import get_table, put_table
from muniment.support.columns import texts, whole
from muniment.support.errors import InputError
from muniment.support.extras import MissingExtraError


@dataclass
class DeclaredRecord:
    """One of a worker's records that is to lose cells."""

    ids: set[str]
    fields: set[str] = field(default_factory=set)
    quoted: set[str] = field(default_factory=set)
    """The raw text of those fields."""
    is_skipped: bool = False
    """Its page has it, and the worker declared nothing of it."""


class Declarations:
    """The declarations of one capture, without the targets' suppressed fields."""

    def __init__(self, blobs: Blobs, capture: Capture, targets: Sequence[ErasedRecords]) -> None:
        assert capture.stamps
        self._blobs, self._capture, self._targets = blobs, capture, targets
        self.records: dict[int, DeclaredRecord] = {}
        """By position."""
        self.lost: dict[int, dict[str, str]] = {}
        """By position, what is left of each cell that has changed, by the last of its names."""
        self.texts: set[str] = set()
        self.unread: set[str] = set()
        """The pages that have a skipped record whose text is not known, since no reader finds it."""
        self.replaced: dict[str, str] = {}
        self._declared: dict[int, dict[int, str]] = defaultdict(dict)
        """By page and by its place there, the key of every record."""
        for address in capture.stamps.parts:
            self._redact_part(address)
        if capture.stamps.rejects:
            self._find(get_table(blobs, capture.stamps.rejects))

    def _find(self, rows: pa.Table) -> dict[int, dict[str, Any]]:
        """Note the targets' records among some rows, and give those rows by their indexes."""
        found = {}
        for target in self._targets:
            entities = pc.coalesce(rows["entity"], rows["key"])
            wanted = pc.or_(pc.is_in(rows["key"], texts(target.keys)), pc.is_in(entities, texts(target.entities)))
            indexes = pc.indices_nonzero(whole(wanted))
            for index, row in zip(indexes.to_pylist(), rows.take(indexes).to_pylist(), strict=True):
                entity = row["entity"] or row["key"]
                cells = target.keys.get(row["key"]) or target.entities[entity]
                self.records.setdefault(row["position"], DeclaredRecord({row["key"], entity})).fields.update(
                    cells.fields
                )
                found[index] = row
        return found

    def _redact_part(self, address: str) -> None:
        part = get_table(self._blobs, address)
        for position, key in zip(part["position"].to_pylist(), part["key"].to_pylist(), strict=True):
            self._declared[position // MEMBER_SPAN][position % MEMBER_SPAN] = key
        changes: dict[str, dict[int, str]] = defaultdict(dict)
        for index, row in self._find(part).items():
            record = self.records[row["position"]]
            left = {name: text for name, text in self._left_of(row, record).items() if text != row[name]}
            for name, text in left.items():
                changes[name][index] = text
            if left:
                self.lost[row["position"]] = left
        if changes:
            self.replaced[address] = put_table(self._blobs, with_cells(part, changes))

    def _left_of(self, row: Mapping[str, Any], record: DeclaredRecord) -> dict[str, str]:
        left: dict[str, str] = {}
        for name in record.fields:
            [value], [step] = stamps.value_cell(name), stamps.step_cell(name)
            if value not in row:
                continue
            raws = [column for column in row if column.startswith(f"({name} raw ")]
            record.quoted.update(row[raw] for raw in raws if row[raw] not in ("", ERASED))
            self.texts.update(record.quoted, filter(None, [row[value]]))
            left |= {raw: ERASED for raw in raws if row[raw]}
            if row[value] or (row[value] is None and row[raws[-1]]):  # null stands for the last raw text
                left[value] = ERASED
            if row[step] != stamps.LEFT_OUT:  # it may cite a token, or quote the text
                left[step] = ""
        [interim] = stamps.INTERIM
        earlier = read_interim(row[interim])
        kept = [one for one in earlier if one.field not in record.fields]
        if kept != earlier:
            left[interim] = msgspec.json.encode(kept).decode() if kept else ""
        return left

    def find_skipped(self, number: int, page: Exchange, folder: Path) -> None:
        """Add the targets' records that a page has, and that the worker passed over."""
        cells = {name: own for target in self._targets for name, own in (target.entities | target.keys).items()}
        reading, skipped = None, {}
        with suppress(InputError, MissingExtraError):
            if opened := self._open(page.address, page.name, folder):
                skipped = skipped_rows(opened, cells, self._declared[number])
                reading = opened
        for line, name in skipped.items():
            record = DeclaredRecord({name}, set(cells[name].fields), is_skipped=True)
            self.records.setdefault(number * MEMBER_SPAN + line, record)
        if not reading and self._has(page.address) and has_an_id(self._blobs.get(page.address), cells):
            self.records.setdefault(number * MEMBER_SPAN, DeclaredRecord(set()))  # at no row, so the page has no copy
            if not any(record.ids for at, record in self.records.items() if at // MEMBER_SPAN == number):
                self.unread.add(page.address)

    def _has(self, address: str) -> bool:
        return self._blobs.is_staged(address) or not self._capture.lacks(address)

    def _open(self, address: str, name: str, folder: Path) -> Reading | None:
        """A page, or else its redacted copy, if a reader counts its records as the worker did."""
        assert self._capture.stamps
        layout, definition = self._capture.stamps.layout, self._targets[0].definition
        attributes = {names[0] for step in definition.steps for names in step.rule.attributes}
        reading: Reading | None
        if self._has(address):
            reading = open_page(self._blobs.copy(address, folder / "page"), name, layout, attributes, folder)
        else:
            reading = copy_of_page(self._blobs, self._capture, address, folder)
        if not reading or len(reading.layouts) > 1 or reading.layouts[0].counts != layout.counts:
            return None
        return reading

    def copy_page(self, number: int, address: str, name: str, folder: Path) -> tuple[Path | None, int]:
        """A page's redacted copy, and how many cells it lost just now. There is no copy unless a reader finds each
        record where the worker did, since the text might otherwise stay in another row.
        """
        own = {at % MEMBER_SPAN: record for at, record in self.records.items() if at // MEMBER_SPAN == number}
        try:
            reading = self._open(address, name, folder)
            if not reading:
                return None, 0
            return _PageCopier(reading, self._targets[0].definition, own, self.texts).write(address, folder)
        except InputError:
            return None, 0


class _PageCopier:
    def __init__(
        self, reading: Reading, definition: SourceDefinition, records: Mapping[int, DeclaredRecord], said: set[str]
    ) -> None:
        """What a skipped record loses is added to `said`, since no declaration has it."""
        self._reading, self._definition, self._said = reading, definition, said
        self._columns = columns_to_copy(reading)
        positions = [position for batch in reading.batches([]) for position in batch.positions.to_pylist()]
        self._records: dict[int, DeclaredRecord] = {}
        for number, record in records.items():  # any of a record's lines locates it
            at = bisect_right(positions, number) - 1
            self._records[positions[at] if at >= 0 else number] = record
        self._unmet = set(self._records)
        self._count = 0

    def write(self, original: str, folder: Path) -> tuple[Path | None, int]:
        path = folder / secrets.token_hex(8)
        write_copy(path, self._reading, original, self._redacted)
        return (None, 0) if self._unmet else (path, self._count)

    def _redacted(self, batch: Batch) -> Batch:
        cells, doomed = dict(zip(self._columns, batch.cells, strict=True)), {}
        for index, position in enumerate(batch.positions.to_pylist()):
            if record := self._records.get(position):
                row = {name: column[index].as_py() for name, column in cells.items()}
                kept = self._still_quoted(record.fields)
                doomed[index] = {name for name in row if not (row[name].strip() in record.ids or _is_of(name, kept))}
                if record.is_skipped:
                    self._said.update(row[name] for name in doomed[index])
                whole_row = "\n".join(row.values())
                if all(text.strip() in whole_row for text in record.quoted):
                    self._unmet.discard(position)
        left, changed = erase_cells(cells, doomed, set())
        self._count += sum(map(len, changed.values()))
        return batch._replace(cells=list(left.values()))

    def _still_quoted(self, erased: Collection[str]) -> set[str]:
        steps = [step.rule for step in self._definition.steps]
        going = {names[0] for rule in steps if rule.field in erased for names in rule.attributes}
        staying = {names[0] for rule in steps for names in rule.attributes} - going
        return {fold(wrapper + name) for name in staying for wrapper in stamps.WRAPPERS}


def _is_of(column: str, attributes: Collection[str]) -> bool:
    """Whether a column is one of these attributes, or a member of an object that is."""
    return any(fold(column) == name or fold(column).startswith(f"{name}.") for name in attributes)
