"""The one place where a suppression is enforced: a store that hands out WITHHELD for what is withheld.

`Workspace` opens every store behind this mask, so a command sees a withheld cell only if it asks for `unmasked`.
Transactions and the checks do. The two resolvers carry WITHHELD on to whatever is derived from it.

Invariants:
- Only cells that hold something are masked, so the same records speak and the same claims stand.
- A withheld claim's token is made from its masked cells. It tests no guess, and answers show WITHHELD in its place.
- A store in which no suppression stands is not wrapped at all.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from pathlib import PurePosixPath
from threading import RLock

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.model import stamps
from muniment.model.canonical import version_of
from muniment.model.captures import ERASED, Capture, Exchange
from muniment.model.decisions import Decision
from muniment.model.decisions.corrections import CorrectDecision, Correction
from muniment.model.decisions.suppressions import SuppressDecision
from muniment.model.state import Source, SourceDefinition
from muniment.model.withheld import WITHHELD
from muniment.resolve.filed_text import filed_text
from muniment.resolve.row_order import Ranks, rank_rows
from muniment.resolve.suppressed_cells import SuppressedCells
from muniment.resolve.suppressed_files import withheld_files
from muniment.resolve.suppressed_prose import prose_captures, text_of, without_passages
from muniment.resolve.suppressed_words import Words, withheld_texts
from muniment.resolve.suppression import Asked, Place, Suppression
from muniment.resolve.telling_words import TellingWords
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, raw_name
from muniment.support.columns import texts

_QUOTED = re.compile(r'"(.*)"', re.DOTALL)
_NOTHING = pa.array([None, "", ERASED], pa.string())


class SuppressionMask:
    """The `Mask` of some suppressions. It reads nothing until it is asked."""

    def __init__(self, latest: StoreView, decisions: Sequence[SuppressDecision], also: Sequence[Source] = ()) -> None:
        self._suppression = Suppression(latest, decisions, also)
        self._lock = RLock()
        """Parts are read in several threads, and one is enough to work out what they withhold."""
        self._records: dict[int, tuple[SourceDefinition, list[tuple[pa.Array, SuppressedCells]]]] = {}
        self._ranks: dict[int, tuple[Source, Ranks]] = {}
        self._entities: dict[tuple[str, str, str], Set[str]] = {}
        self._decisions: dict[int, Decision] = {}
        self._naming: dict[str, bool] = {}

    def rows(self, rows: pa.Table, definition: SourceDefinition) -> pa.Table:
        if rows.schema == Shape().schema:  # they are only records, without a cell
            return rows
        for keys, cells in self._withheld_of(definition):
            chosen = pc.is_in(rows["key"], keys)
            if pc.any(chosen).as_py():
                rows = _without(rows, chosen, cells, definition)
        return without_passages(rows, definition, self.is_named_in_prose)

    def _withheld_of(self, definition: SourceDefinition) -> list[tuple[pa.Array, SuppressedCells]]:
        """The keys of a source's suppressed records, in groups that withhold the same."""
        with self._lock:
            if id(definition) not in self._records:
                groups = defaultdict[Asked, list[str]](list)
                for key, asked in self._suppression.keys_of(definition.name).items():
                    groups[asked].append(key)
                found = [(texts(keys), self._suppression.cells(definition, asked)) for asked, keys in groups.items()]
                self._records[id(definition)] = definition, found  # it is kept, so that its id means no other
            return self._records[id(definition)][1]

    def ranks(self, source: Source) -> Ranks:
        with self._lock:
            if id(source) not in self._ranks:
                keys, tables = self._suppression.keys_of(source.name), range(len(source.tables))
                self._ranks[id(source)] = source, rank_rows(self._suppression.latest.blobs, source, keys, tables)
            return self._ranks[id(source)][1]

    def slots(self, definition: SourceDefinition) -> Set[int]:
        return {slot for _, cells in self._withheld_of(definition) for slot in cells.slots}

    def has_record(self, source: str, key: str) -> bool:
        with self._lock:
            return key in self._suppression.keys_of(source)

    def entities(self, kind: str, jurisdiction: str, field: str) -> Set[str]:
        with self._lock:
            if (kind, jurisdiction, field) not in self._entities:
                self._entities[kind, jurisdiction, field] = self._suppression.ids(Place(kind, jurisdiction), field)
            return self._entities[kind, jurisdiction, field]

    def digest(self, kind: str, fields: Set[str]) -> str | None:
        view = self._suppression.latest.of_kind(kind)
        known = [field for field in fields if field in view.fields]
        read = view.joined(*known)
        read.setdefault(kind, set()).update(fields, view.closure(*known))
        found = []
        for place in sorted(self._suppression.entities):
            for field in sorted(read.get(place.kind, ())):
                if ids := self.entities(*place, field):
                    found.append((*place, field, sorted(ids)))
        if not found:
            return None
        return version_of(found)

    def decision(self, decision: Decision) -> Decision:
        with self._lock:
            if decision.run not in self._decisions:
                self._decisions[decision.run] = self._shown(decision)
            return self._decisions[decision.run]

    def _shown(self, decision: Decision) -> Decision:
        if isinstance(decision, SuppressDecision):
            if decision.reason_is_personal or self._is_named_in(decision.reason):
                return replace(decision, reason=WITHHELD)
            return decision
        # Any word of its own entities counts. Of the others, who may be thousands, only one that tells.
        words = Words([])
        if self._suppression.is_named_by(decision):
            words = Words(withheld_texts(self._suppression.of_entities_in(decision)))
        if isinstance(decision, CorrectDecision):
            items = tuple(self._correction(decision.entity_kind, item, words) for item in decision.corrections)
            files = tuple(replace(file, name=self._unless_among(words, file.name)) for file in decision.evidence)
            decision = replace(decision, corrections=items, evidence=files)
            if all(item.value == WITHHELD for item in items):
                return replace(decision, reason=WITHHELD)
        return replace(decision, reason=self._unless_among(words, decision.reason))

    def _unless_among(self, words: Words, text: str) -> str:
        if words.are_in(text) or self._is_named_in(text):
            return WITHHELD
        return text

    def _correction(self, kind: str, item: Correction, words: Words) -> Correction:
        if item.is_erased:
            return item
        if item.entity in self.entities(kind, item.jurisdiction, item.field):
            return replace(item, value=WITHHELD, reason=WITHHELD)
        if item.reason and item.entity in self._suppression.entities.get(Place(kind, item.jurisdiction), ()):
            return replace(item, reason=self._unless_among(words, item.reason))
        if item.reason and self._is_named_in(item.reason):
            return replace(item, reason=WITHHELD)
        return item

    def repeats(self, text: str) -> bool:
        return self._words.are_all_of(text)

    def mentions(self, text: str) -> bool:
        return self._words.are_in(text)

    def is_named_in_prose(self, text: str) -> bool:
        return self._telling.are_in_prose(text)

    def _is_named_in(self, text: str) -> bool:
        return self._telling.are_in(text)

    def scrubbed(self, sentence: str) -> str:
        # A cell may hold quotation marks itself, so all from the first to the last goes.
        quoted = _QUOTED.search(sentence)
        if quoted and any(map(self.mentions, quoted[1].split('"'))):
            return f"{sentence[: quoted.start()]}{WITHHELD}{sentence[quoted.end() :]}"
        return sentence

    def page(self, page: Exchange) -> Exchange:
        shown = page.with_texts(lambda text: WITHHELD if self._telling.are_in_request(text) else text)
        suffix = PurePosixPath(page.name).suffix  # it tells a reader the page's format
        if shown.name == WITHHELD and not self._telling.are_in_request(suffix):
            return replace(shown, name=WITHHELD + suffix)
        return shown

    def has_file(self, address: str) -> bool:
        if address in self._files:
            return True
        if address not in self._prose and address not in self._filed:
            return False
        with self._lock:  # a document is read only if it is asked for
            if address not in self._naming:
                blobs = self._suppression.latest.blobs
                text = text_of(blobs, *self._prose[address]) if address in self._prose else filed_text(blobs, address)
                self._naming[address] = self.is_named_in_prose(text)
            return self._naming[address]

    @cached_property
    def _filed(self) -> set[str]:
        return {file.address for decision in self._suppression.latest.every_decision() for file in decision.files()}

    @cached_property
    def _prose(self) -> dict[str, tuple[Source, Capture]]:
        return {capture.address: (source, capture) for source, capture in prose_captures(self._suppression.sources)}

    @cached_property
    def _words(self) -> Words:
        return Words(self._texts)

    @cached_property
    def _telling(self) -> TellingWords:
        return TellingWords(self._texts)

    @cached_property
    def _texts(self) -> set[str]:
        return set(withheld_texts(self._suppression))

    @cached_property
    def _files(self) -> set[str]:
        found = withheld_files(self._suppression)
        for decision in self._suppression.latest.every_decision():
            if decision.files() and self.decision(decision) != decision:  # a table of corrections has its reasons
                found.update(file.address for file in decision.files())
        return found


def _without(rows: pa.Table, chosen: pa.ChunkedArray, cells: SuppressedCells, definition: SourceDefinition) -> pa.Table:
    """The rows, with these cells of the chosen ones withheld."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    shown: dict[str, str | pa.ChunkedArray] = dict.fromkeys(_names(cells), WITHHELD)
    if cells.fields and not definition.traits.runs_rules:
        shown[raw_name(definition.attributes.index(stamps.INTERIM))] = ""
        shown[raw_name(definition.attributes.index(stamps.PLACE))] = WITHHELD
        for field in cells.fields:  # a step keeps its rule, without what it cites or why it was refused
            name = raw_name(definition.attributes.index(stamps.step_cell(field)))
            if name in columns:
                shown[name] = pc.utf8_slice_codeunits(columns[name], 0, stamps.STEP_ID)
    for name in shown.keys() & columns.keys():
        has_text = pc.invert(pc.is_in(columns[name], _NOTHING))
        columns[name] = pc.if_else(pc.and_(chosen, has_text), shown[name], columns[name])
    return pa.table(columns, schema=rows.schema)


def _names(cells: SuppressedCells) -> Iterable[str]:
    yield from map(raw_name, cells.slots)
    for field in cells.fields:
        yield from (f"{field}.value", f"{field}.reason")
