"""The records that are to lose cells, and how to know them in a capture whose table has only the rows that changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.build.erased_twins import twin_number
from muniment.build.spool import filter_name
from muniment.model import stamps
from muniment.model.captures import ERASED
from muniment.model.layout import MAX_SLOTS, MEMBER_SPAN
from muniment.model.names import Attribute, find_column
from muniment.model.state import Source, SourceDefinition
from muniment.read.reading import Reading
from muniment.resolve.suppressed_cells import SuppressedCells
from muniment.resolve.suppression import PERSONAL, Place, Suppression, place_of
from muniment.rules import match
from muniment.store.tables import Shape, raw_name
from muniment.support.columns import blanks, filled, texts, trimmed, whole
from muniment.support.errors import InputError

_ENTITY = -1
"""Among slots, it stands for a record's entity."""


class ErasedRecords:
    """The records of a source, under one of its definitions, whose entities are suppressed."""

    def __init__(self, suppression: Suppression, sources: Sequence[Source]) -> None:
        """`sources` are its states that have that definition, the latest first."""
        self.sources = sources
        self.definition = definition = sources[0].definition
        asked = suppression.entities.get(place_of(definition), {})
        cells = {fields: suppression.cells(definition, fields) for fields in set(asked.values())}
        self.entities = {entity: cells[fields] for entity, fields in asked.items()}
        self.keys: dict[str, SuppressedCells] = {}
        self.by_cells: dict[tuple[int, ...], dict[tuple[str, ...], SuppressedCells]] = {}
        """For some slots, the trimmed cells by which such a record can be told where its key cannot."""
        self.texts: dict[str, str] = {}
        """The text of each stored cell that is to go, with the name of its column."""
        self.twin_numbers: dict[str, dict[int, int]] = defaultdict(dict)
        """Where records have no id: by the address of a capture and by position, which twin each of these is."""
        self.was_redacted = any(capture.redacted for capture in sources[0].captures)
        references = dict(_references(suppression, definition))
        for field, ids in references.items():
            self._refers(suppression, field, [(entity,) for entity in ids])
        for source in sources:
            keys = suppression.of_source(source)
            self.keys |= keys
            for rows in suppression.rows(source, keys, Shape(list(references), range(len(definition.attributes)))):
                for row in rows.to_pylist():
                    self._learn(row, keys[row["key"]])
                    if definition.match.content:
                        self.twin_numbers[source.capture_of(row["t"]).address][row["position"]] = twin_number(
                            row["key"]
                        )
                    for field, ids in references.items():
                        if row[f"{field}.value"] in ids:
                            self._refers(suppression, field, [_trimmed(row, definition.slots(field))])

    def __bool__(self) -> bool:
        return bool(self.entities or self.keys or self.by_cells)

    def _learn(self, row: Mapping[str, str], cells: SuppressedCells) -> None:
        definition = self.definition
        for slot, attribute in enumerate(definition.attributes):
            text = row[raw_name(slot)]
            if slot in cells.slots and text and text != ERASED and not _is_step(attribute):
                self.texts.setdefault(text, stamps.cell_in_words(attribute[0]))
        if not definition.match.key and definition.attributes:
            slots = list(range(len(definition.attributes)))
            if definition.match.entity:
                slots.append(_ENTITY)
            self.by_cells.setdefault(tuple(slots), {})[_trimmed(row, slots)] = cells

    def _refers(self, suppression: Suppression, field: str, spellings: Sequence[tuple[str, ...]]) -> None:
        """So a new sale is known in a file that is held, and in a row that a filter leaves out."""
        slots = tuple(self.definition.slots(field))
        cells = suppression.cells(self.definition, frozenset([PERSONAL]))
        for spelling in spellings:
            if len(spelling) == len(slots):
                self.by_cells.setdefault(slots, {}).setdefault(spelling, cells)

    def needs_the_text(self, cells: SuppressedCells) -> bool:
        """Whether a record keeps its unmapped cells unless they have the erased text.

        That goes for one with no personal cell, if it is shared by many entities or those cells are part of its key.
        """
        rule = self.definition.match
        return not (cells.slots or self.was_redacted) and bool(rule.via or not (rule.key or rule.content))

    def refuse_what_identifies(self) -> None:
        """Raise InputError if a cell that is to go also names a record or dates it."""
        definition, rule = self.definition, self.definition.match
        if not definition.traits.runs_rules:
            return
        terms = (rule.key, rule.entity, rule.effective, rule.confidence)
        needed = {attribute for term in terms if term for attribute in term.attributes}
        for cells in set(self.keys.values()):
            for attribute in needed.intersection(definition.attributes[slot] for slot in cells.slots):
                raise InputError(
                    f'{definition.name} has named or dated its records by "{attribute[0]}", so that cannot be erased.',
                    f"Name only other fields, or withdraw and purge {definition.name}.",
                )


def targets_of(suppression: Suppression) -> list[ErasedRecords]:
    """One for each definition that each source has had. A source's latest comes first."""
    groups: dict[str, list[list[Source]]] = {}
    for source in suppression.sources:
        own = groups.setdefault(source.name, [])
        alike = next((group for group in own if group[0].definition == source.definition), None)
        if alike:
            alike.append(source)
        else:
            own.append([source])
    return [ErasedRecords(suppression, group) for own in groups.values() for group in own]


def _references(suppression: Suppression, definition: SourceDefinition) -> Iterator[tuple[str, set[str]]]:
    """Each reference that a source states, with the ids whose suppression reaches all that refers to them."""
    named = {entity for decision in suppression.decisions for _, entity in decision.entities()}
    for name, field in suppression.latest.of_kind(definition.kind).fields.items():
        if field.refers and name in definition.fields:
            theirs = suppression.entities.get(Place(field.refers, definition.jurisdiction), {})
            if ids := {entity for entity, asked in theirs.items() if PERSONAL in asked or entity in named}:
                yield name, ids


def _trimmed(row: Mapping[str, str], slots: Sequence[int]) -> tuple[str, ...]:
    return tuple(row["entity" if slot == _ENTITY else raw_name(slot)].strip() for slot in slots)


def _is_step(attribute: Attribute) -> bool:
    return attribute[0].startswith("(") and attribute[0].endswith(" step)")


class FoundRecord(NamedTuple):
    """A record of a target, in a batch of a capture's rows."""

    index: int  # type: ignore[assignment]
    columns: frozenset[str]
    """The file's names for its suppressed cells."""
    needs_the_text: bool


class Finder:
    """Finds a target's records among the rows of one reading."""

    def __init__(self, target: ErasedRecords, reading: Reading) -> None:
        self.target = target
        self._rule = rule = target.definition.match
        wanted = dict.fromkeys([*rule.attributes, *target.definition.attributes])
        self._slots: list[dict[Attribute, str | None]] = []
        """For each slot of a row, or for the row itself, the file's column for each attribute."""
        for number in range(len(rule.slots.fillings) if rule.slots else 1):
            self._slots.append({attribute: self._column(reading, attribute, number) for attribute in wanted})
        self.mapped = {name for columns in self._slots for name in columns.values() if name}
        self.identifying = {columns[attribute] for columns in self._slots for attribute in rule.identifying}

    def can_tell_records(self) -> bool:
        """Whether the reading has the columns by which the target's records are known."""
        attributes = self.target.definition.attributes
        needed = {attributes[slot] for slots in self.target.by_cells for slot in slots if slot != _ENTITY}
        needed.update(name for term in (self._rule.key, self._rule.entity) if term for name in term.attributes)
        return all(any(columns[attribute] for columns in self._slots) for attribute in needed)

    def _column(self, reading: Reading, attribute: Attribute, slot: int) -> str | None:
        slots = self._rule.slots
        if slots and slots.varies(attribute):
            attribute = slots.in_each(attribute)[slot]
        try:
            index = find_column(attribute, reading.columns)
        except InputError:  # it could mean several, for which the capture is held
            return None
        return None if index is None else reading.columns[index]

    def find(self, cells: Mapping[str, pa.Array], faults: pa.Array) -> tuple[list[FoundRecord], pa.Array]:
        """The target's records in a batch, and for each row whether the source can tell whose it is."""
        hits, is_told = [], pa.repeat(False, len(faults))
        naming = replace(self._rule, where=None, effective=None, confidence=None, content=())
        attributes = self.target.definition.attributes
        for columns in self._slots:
            own = _by_attribute(columns, cells, len(faults))
            named = match.identify(naming, own, faults, None)
            ids = named["key"] if self._rule.key else named["entity"]
            is_told = pc.or_(is_told, filled(ids) if self._rule.key or self._rule.entity else faults.is_null())
            for index, found in self._records(own, named):
                names = frozenset(filter(None, (columns[attributes[slot]] for slot in found.slots)))
                hits.append(FoundRecord(index, names, self.target.needs_the_text(found)))
        return hits, is_told

    def _records(
        self, cells: Mapping[Attribute, pa.Array], named: Mapping[str, pa.Array]
    ) -> Iterator[tuple[int, SuppressedCells]]:
        target, rule = self.target, self._rule
        if rule.key:
            yield from _among([named["key"]], {(key,): found for key, found in target.keys.items()})
        if rule.entity or (rule.key and rule.by_key):
            entities = named["entity" if rule.entity else "key"]
            yield from _among([entities], {(entity,): found for entity, found in target.entities.items()})
        attributes = target.definition.attributes
        for slots, wanted in target.by_cells.items():
            columns = [named["entity"] if slot == _ENTITY else trimmed(cells[attributes[slot]]) for slot in slots]
            yield from _among(columns, wanted)

    def verdicts(
        self, cells: Mapping[str, pa.Array], positions: pa.Array, changed: Mapping[int, set[str]]
    ) -> Iterator[tuple[str, int, bool]]:
        """For each record in which its filter reads a cell that is `changed`, whether the filter keeps it."""
        rule = self._rule
        for number, columns in enumerate(self._slots if rule.where else ()):
            assert rule.where
            read = {columns[attribute] for attribute in rule.where.attributes}
            indexes = [index for index, names in changed.items() if not read.isdisjoint(names)]
            if not indexes:
                continue
            own = {name: column.take(indexes) for name, column in _by_attribute(columns, cells, len(positions)).items()}
            kept = match.identify(rule, own, pa.nulls(len(indexes), pa.string()), None)["kept"]
            for position, verdict in zip(positions.take(indexes).to_pylist(), kept.to_pylist(), strict=True):
                if rule.slots:
                    member, line = divmod(position, MEMBER_SPAN)
                    position = member * MEMBER_SPAN + line * MAX_SLOTS + number
                yield filter_name(rule), position, verdict


def _by_attribute(
    columns: Mapping[Attribute, str | None], cells: Mapping[str, pa.Array], rows: int
) -> dict[Attribute, pa.Array]:
    return {attribute: cells[name] if name and name in cells else blanks(rows) for attribute, name in columns.items()}


def _among(
    columns: Sequence[pa.Array], wanted: Mapping[tuple[str, ...], SuppressedCells]
) -> Iterator[tuple[int, SuppressedCells]]:
    """The index of each row whose cells in these columns are one of the wanted lists."""
    if not (wanted and columns):
        return
    each = (pc.is_in(column, texts(own)) for column, own in zip(columns, zip(*wanted, strict=True), strict=True))
    indexes = pc.indices_nonzero(whole(reduce(pc.and_, each)))
    rows = zip(*(column.take(indexes).to_pylist() for column in columns), strict=True)
    for index, row in zip(indexes.to_pylist(), rows, strict=True):
        if row in wanted:
            yield index, wanted[row]
