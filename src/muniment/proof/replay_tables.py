"""Replaying whole tables: every step of the build runs again from the stored bytes and rules, and is compared.

That covers every input of every token's hash (key, raw text, value, and the capture that first stated it), and also
that each later capture really confirms what its table leaves out.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build.cited_tables import cited_table_again
from muniment.build.matching.references import find_reference_links
from muniment.build.matching.step import find_links
from muniment.build.merging import copy_again
from muniment.build.sealing import records_to_seal
from muniment.build.tabulate import Tabulator
from muniment.model.layout import TABLE_SPAN, in_words
from muniment.model.reports import Problem
from muniment.model.rules import MATCHED
from muniment.model.state import Merged, Source, Table
from muniment.proof.findings import Findings, Trust
from muniment.proof.inventory import misdescribed
from muniment.proof.replay_claims import first_claims, first_stated, replay_claims, replayer_of
from muniment.proof.replay_erased import ErasedRows, unless_same_links
from muniment.read import versions
from muniment.resolve.claims import claim_of
from muniment.resolve.links import stored_links
from muniment.resolve.misread import Read, keys_read_otherwise
from muniment.resolve.records import record_of
from muniment.resolve.view import StoreView
from muniment.store.blobs import Blobs
from muniment.store.seals import StoredSeal
from muniment.store.tables import Shape, get_table, read_table
from muniment.support.columns import whole
from muniment.support.errors import MunimentError, UnreadableError
from muniment.support.work import Progress, in_parallel

_RECORDS = ""
"""In place of a field, for a difference in the records themselves, which spoils every field."""


class Unproven(NamedTuple):
    """A field of a capture whose replay failed or, if it was not `tried`, was not allowed to run."""

    source: str
    capture: str
    field: str
    tried: bool = True


class Misread(NamedTuple):
    """Claims of a retired reader that today's does not make, from a capture that has since been read again."""

    source: Source
    t: int
    field: str
    keys: pa.Array


class Remade(NamedTuple):
    """The positions at which a worker's values of a field were made again."""

    source: Source
    t: int
    field: str
    positions: pa.Array


class TableReplay:
    """Builds stored tables again in a scratch folder, each step once, and gathers what differs in `findings`."""

    def __init__(self, view: StoreView, scratch: Path, trust: Trust, progress: Progress) -> None:
        self._view, self._scratch, self._trust, self._progress = view, scratch, trust, progress
        self.blobs = view.store.overlaid(scratch).blobs
        """The store's blobs, and over them those that the replay made."""
        self.findings = Findings()
        self.unproven: set[Unproven] = set()
        self.misread: list[Misread] = []
        self.remade: list[Remade] = []
        self._seen: set[tuple[object, ...]] = set()

    def run(self, wanted: Callable[[Source], list[str]], *, past: bool = True) -> None:
        """Replay the fields that `wanted` names of each source of any kind. With `past`, in every state there was."""
        for view in self._view.revisions() if past else [self._view]:
            for source in view.every_source(withdrawn=True):
                self.one(view, source, wanted(source))

    def one(self, view: StoreView, source: Source, wanted: Iterable[str]) -> None:
        """Replay one source's tables and matches, for these fields and those that they are derived from."""
        if fields := source.definition.closure(*wanted):
            self._source(source, source.definition.closure(MATCHED, *fields))
            self._links(view.of_kind(source.definition.kind), source, fields)
            self._references(view.of_kind(source.definition.kind), source, fields)

    def _references(self, past: StoreView, source: Source, fields: list[str]) -> None:
        for rule in source.fills(past.state.fields):
            links, located = source.references.get(rule.field), rule.inputs[0].field
            if not (links and rule.via) or located not in fields or (links,) in self._seen:
                continue
            theirs = past.of_kind(rule.via.kind).about().sources(source.definition.jurisdiction)
            if any(one.rests_on_purged for one in (source, *theirs)):
                continue
            self._seen.add((links,))
            try:
                again, _ = find_reference_links(past, source, rule)
                stored = get_table(past.blobs, links.address)
                problem = unless_same_links(past, stored, again, "holder")
            except MunimentError as error:
                problem = error.problem
            if problem:
                self.findings.failures.append(Problem(f"{source.name}, its matches of {rule.field}", problem))
                self._leave_unproven(source, [located], tried=True)

    def _links(self, past: StoreView, source: Source, fields: list[str]) -> None:
        links, via = source.links, source.definition.match.via
        if not (links and via) or source.withdrawn:
            return
        if any(other.rests_on_purged for other in past.sources(source.definition.jurisdiction)):
            return
        if (links,) in self._seen or via.to not in past.fields:
            return
        self._seen.add((links,))
        try:
            again, _ = find_links(past, source, via)
            stored = stored_links(past.blobs, links.address)
            problem = unless_same_links(past, stored, again, "key")
        except MunimentError as error:
            problem = error.problem
        if problem:
            self.findings.failures.append(Problem(f"{source.name}, its matches by {via.by}", problem))
            self._leave_unproven(source, fields, tried=True)

    def _leave_unproven(self, source: Source, fields: Iterable[str], *, tried: bool) -> None:
        """Note that these fields are not proven in any capture of a source."""
        for field in fields:
            self.unproven |= {Unproven(source.name, capture.address, field, tried) for capture in source.captures}

    def _source(self, source: Source, fields: list[str]) -> None:
        self.findings.failures += [problem for problem in misdescribed(source) if problem not in self.findings.failures]
        blocked = self.findings.untrusted(source, self._trust, fields)
        self._leave_unproven(source, blocked, tried=False)
        allowed = [field for field in fields if field not in blocked]
        definition = replace(source.definition, mappings=tuple(source.definition.fields[field] for field in allowed))
        replies = Replies(self.blobs, source.replies)
        tabulator = Tabulator(self.blobs, definition, replies, self._scratch, self._progress)
        for t, table in enumerate(source.tables):
            if not table.is_intact:
                self._remains(source, t, allowed)
                continue
            steps = {field: (source.name, table.parts, table.columns[field]) for field in tabulator.definition.fields}
            todo = [field for field, step in steps.items() if step not in self._seen]
            records = (source.name, table.step, table.parts, table.seal)
            if todo or records not in self._seen:
                done = None
                if records in self._seen:
                    columns = {field: table.columns[field] for field in steps if field not in todo}
                    done = replace(table, columns=columns, merged=None)
                self._table(tabulator, source, t, todo, done)
                self._seen |= {records, *steps.values()}
            if table.merged and (table.merged,) not in self._seen:
                self._seen.add((table.merged,))
                self._merged_copy(source.first(t + 1), table.merged, fields)

    def _merged_copy(self, source: Source, stored: Merged, fields: list[str]) -> None:
        """Answers are read from it, so it must hold just what its tables do."""
        try:
            again = copy_again(self.blobs, source, stored)
            copies = [[get_table(self.blobs, address) for address in one.blobs] for one in (stored, again)]
            problem = None if copies[0] == copies[1] else "It holds other rows than they do."
        except MunimentError as error:
            problem = error.problem
        if problem:
            what = f"{source.name}, the merged copy of its tables up to {source.dates[-1]}"
            self.findings.failures.append(Problem(what, problem))
            self._leave_unproven(source, fields, tried=True)

    def _table(self, tabulator: Tabulator, source: Source, t: int, fields: list[str], done: Table | None) -> None:
        stored, capture = source.tables[t], source.capture_of(t)
        self.findings.note_retired(source, t)
        replayer = replayer_of(self.blobs, source, self.findings, self._trust)
        try:
            if stored.cited:
                again = cited_table_again(tabulator, source, t, done)
            else:
                again = tabulator.table(replace(source, tables=source.tables[:t]), capture, done, stored)
            differences = dict(_differences(self.blobs, source, t, again, fields))
            if differences and self._superseded(source, t):
                return self._note_misread(source, t, fields, again)
            counts = in_parallel(
                lambda part: first_claims(self._view.blobs, source, t, part, fields), range(len(stored.parts))
            )
            differences = replayer.check_table(t, fields) | differences
            if not done and not self._is_as_sealed(source, t):
                differences.setdefault(_RECORDS, "Its seal is of other records.")
            for part in stored.parts:
                self._view.blobs.get(part.raw)
        except MunimentError as error:
            if isinstance(error, UnreadableError) and self._superseded(source, t):
                return self._note_misread(source, t, fields, replace(stored, parts=()))
            differences, counts = {_RECORDS: error.problem}, []
        if differences and stored.reader != versions.current(stored.reader):
            self.findings.note("A retired reader may have misread it. `muniment build` reads it again.")
        failed = [field for field in fields if differences.keys() & {_RECORDS, *source.definition.closure(field)}]
        self.unproven |= {Unproven(source.name, capture.address, field) for field in failed}
        what = f"{source.name}, {capture.name} ({capture.date})"
        self.findings.failures += [Problem(what, text) for text in differences.values()]
        for field in set(fields).difference(failed):
            first = pa.chunked_array([whole(part[field]) for part in counts], pa.int64())
            remade = 0
            if field in replayer.remade_positions:
                positions = whole(first.filter(pc.is_in(first, whole(replayer.remade_positions[field]))))
                self.remade.append(Remade(source, t, field, positions))
                remade = len(positions)
            self.findings.reproduced += remade
            self.findings.count(source.definition.traits.basis, len(first) - remade)
        return None

    def _is_as_sealed(self, source: Source, t: int) -> bool:
        blobs, table = self._view.blobs, source.tables[t]
        if not table.seal:
            return True
        records = records_to_seal(blobs, source.definition, source.capture_of(t), table)
        return StoredSeal(blobs, table.seal, records).is_of_its_rows()

    def _superseded(self, source: Source, t: int) -> bool:
        """Whether a retired reader made the table, and nothing that is delivered today rests on it."""
        table = source.tables[t]
        if table.reader == versions.current(table.reader):
            return False
        today = (now for one in self._view.every_source() if one.name == source.name for now in one.tables)
        return all((now.capture, now.reader) != (table.capture, table.reader) for now in today)

    def _note_misread(self, source: Source, t: int, fields: list[str], again: Table) -> None:
        """They are known to be wrong and have been repaired, so they neither pass nor fail. The rest are reproduced."""
        definition, stored, wrong = source.definition, source.tables[t], 0
        for field in fields:
            keys = keys_read_otherwise(self.blobs, Read(definition, stored), Read(definition, again), field)
            self.misread.append(Misread(source, t, field, keys))
            for rows in read_table(self.blobs, definition, stored, t, Shape([field])):
                claimed = rows["key"].filter(first_stated(rows, t, field))
                differing = whole(pc.is_in(claimed, keys)).true_count
                wrong += differing
                self.findings.reproduced += len(claimed) - differing
        if wrong:
            self.findings.note(
                f"{source.name}: reader {stored.reader} misread {source.capture_of(t).name}. Of its claims, {wrong:,} "
                "did not replay and are not counted. A later build has replaced them."
            )

    def _remains(self, source: Source, t: int, fields: list[str]) -> None:
        """A table that was compared with a purged one cannot be made again, but the claims that it first stated can."""
        table = source.tables[t]
        step = (source.name, table.parts, *map(table.columns.get, fields))
        if not table.parts or step in self._seen:
            return
        self._seen.add(step)
        for part in read_table(self.blobs, source.definition, table, t, Shape.of(source.definition, *fields)):
            claims = []
            for record in map(record_of, part.to_pylist()):
                here = t * TABLE_SPAN + record.position
                own = [field for field in fields if record.value(field) and record.origin(field) == here]
                claims += [claim_of(source, record, field) for field in own]
            found = replay_claims(self.blobs, claims, self._trust)
            self.findings.add(found)
            if found.failures:
                self.unproven |= {Unproven(source.name, source.capture_of(t).address, field) for field in fields}


def _differences(blobs: Blobs, source: Source, t: int, again: Table, fields: list[str]) -> Iterator[tuple[str, str]]:
    """By field, or under _RECORDS. Parquet's bytes may vary, so unequal addresses prove nothing."""
    stored, definition = source.tables[t], source.definition
    erased = ErasedRows(blobs, source, t)
    for old, new, column in ((stored.vanished, again.vanished, "key"), (stored.rejects, again.rejects, "position")):
        if old != new and not erased.listed(old, column).equals(erased.listed(new, column)):
            yield _RECORDS, "Other keys vanish with it, or other rows go to quarantine, than the store says."
    if stored.parts != again.parts:
        raw = Shape(slots=range(len(definition.attributes)))
        if problem := _first_difference(blobs, source, t, again, raw, raw.schema.names):
            yield _RECORDS, problem
            return
    for field in fields:
        old_column, new_column = stored.columns[field], again.columns[field]
        if (old_column.values, old_column.origins) == (new_column.values, new_column.origins):
            continue
        shape = Shape([field], definition.slots(field), contexts=definition.traits.stores_contexts)
        names = [f"{field}.value", f"{field}.origin"]
        if shape.contexts:
            names.append(f"{field}.context")
        if problem := _first_difference(blobs, source, t, again, shape, names):
            yield field, problem


def _first_difference(
    blobs: Blobs, source: Source, t: int, again: Table, shape: Shape, columns: list[str]
) -> str | None:
    """In words, the first cell of these columns in which table `t` and its replay differ."""

    def rows_of(table: Table) -> pa.Table:
        return pa.concat_tables([shape.schema.empty_table(), *read_table(blobs, source.definition, table, t, shape)])

    erased = ErasedRows(blobs, source, t)
    old, new = (erased.comparable(rows_of(table)) for table in (source.tables[t], again))
    if len(old) != len(new):
        return f"The store holds {len(old):,} records of it, and its bytes give {len(new):,}."
    name = next((name for name in columns if not old[name].equals(new[name])), None)
    if name is None:
        return None
    old_text, new_text = (pc.fill_null(side[name].cast(pa.string()), "") for side in (old, new))
    row = pc.index(pc.not_equal(old_text, new_text), True).as_py()
    place = in_words(source.locator(t, new["position"][row].as_py()))
    slot = name[len("raw.") :]
    label = source.column_name(t, int(slot)) if slot.isdigit() else name
    return f"At {place}, {label} is stored as {old[name][row].as_py()!r} and replays as {new[name][row].as_py()!r}."
