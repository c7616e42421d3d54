"""From one capture to its table. Each step is named by the hash of its inputs, and skipped if it has been done.

Steps write blobs and never the ledger, so a plan, a build and a replay all run this same code.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build import claims
from muniment.build.amended import subject_of
from muniment.build.erased_twins import with_twins_in_place
from muniment.build.known_records import with_known_keys
from muniment.build.meanings import identifying_fields
from muniment.build.records import write_records
from muniment.build.sealing import record_groups, records_to_seal
from muniment.build.spool import Opened, Spool, make_spool
from muniment.build.stamped import stamped_origins, stamped_spool
from muniment.model.canonical import version_of
from muniment.model.captures import Capture
from muniment.model.seals import Seal
from muniment.model.state import Column, Convention, Source, SourceDefinition, Table, Tally
from muniment.read import versions
from muniment.read.protocol import ColumnTraits
from muniment.read.redacted import erased_records
from muniment.rules.convention import AmbiguousError
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.store.seals import make_seal
from muniment.store.tables import Shape, put_table, raw_columns, read_part
from muniment.support.columns import whole
from muniment.support.errors import MunimentError
from muniment.support.work import Progress, in_order, in_parallel

T = TypeVar("T")


class Tabulator:
    """Makes the tables of one source, a capture at a time. `earlier` is always the source up to the capture before."""

    def __init__(
        self,
        blobs: Blobs,
        definition: SourceDefinition,
        replies: Replies,
        scratch: Path,
        progress: Progress,
        opened: Opened | None = None,
        seals: Iterable[Seal] = (),
    ) -> None:
        """`seals` are those that the source has. A table that is made again, as after damage, keeps its own."""
        self.blobs = blobs
        self.seals = {seal.step: seal for seal in seals}
        self.definition = definition
        self.scratch = scratch
        self.progress = progress
        self.opened = opened
        self.evaluators = {field: Evaluator(blobs, mapping, replies) for field, mapping in definition.fields.items()}

    def table(self, earlier: Source, capture: Capture, done: Table | None, recorded: Table | None = None) -> Table:
        """Return the capture's table.

        `done` is its table from an earlier build, whose steps are reused where their inputs are the same. `recorded`
        is given in a replay: the capture is then read and stored in the way that this table was.
        """
        return _Steps(self, earlier, capture, done=done, recorded=recorded).run()

    def apart(self, earlier: Source, capture: Capture) -> Table:
        """Return a table that needs no other, but whose records have the keys that they would get after `earlier`."""
        return _Steps(self, replace(earlier, tables=()), capture, known=earlier).run()

    def on_trial(self, earlier: Source, capture: Capture) -> tuple[Table, dict[str, AmbiguousError]]:
        """Return a new capture's table, and an error for each field that could be read two ways.

        If there is any such field, the table is good only for the guards to look at.
        """
        steps = _Steps(self, earlier, capture, on_trial=True)
        return steps.run(), steps.doubts


class _Survey(NamedTuple):
    """What a look over a field's whole column found, such as whether its dates have the day or the month first."""

    step: str
    convention: Convention


class _Steps:
    """The making of one table, in five steps.

    1. Survey: find the convention of each field's column.
    2. Records: store the rows that differ from what stood before.
    3. Values: run each field's rule over those rows.
    4. Origins: find where each claim was first stated.
    5. Seal: commit to the stored rows, so that one can be disclosed without the others.

    Each step works out its name, and keeps what `done` has under that name. The capture's bytes are read only when a
    step that has to run asks for `_spool`.
    """

    def __init__(
        self,
        tabulator: Tabulator,
        earlier: Source,
        capture: Capture,
        *,
        done: Table | None = None,
        recorded: Table | None = None,
        known: Source | None = None,
        on_trial: bool = False,
    ) -> None:
        self._tabulator = tabulator
        self._blobs = tabulator.blobs
        self._definition = tabulator.definition
        self._earlier = earlier
        self._known = known or earlier
        """Records without an id keep the keys that they have in this."""
        self._capture = capture
        self._recorded = recorded
        self._on_trial = on_trial
        self._done: Table | None = None
        if done and done.reading == self._reading_name(self._reader_version(done.reader)):
            self._done = done
        self._fresh_rows: list[pa.Table] | None = None
        """The rows that the records step has just stored, so that later steps need not read them back."""
        self.doubts: dict[str, AmbiguousError] = {}
        """On trial, an ambiguous field is noted here, and read as it was in the table before."""

    def run(self) -> Table:
        reader = self._reader_version(self._done.reader if self._done else self._spool.reading.reader)
        reading = self._reading_name(reader)
        surveys = {field: self._survey(field, reading) for field in self._definition.fields}
        table = self._records(reader, reading, surveys)
        with ThreadPoolExecutor(1) as beside:  # each of the two leaves a core idle now and then
            sealing = beside.submit(self._seal, table)
            table = self._values(table, surveys)
            if self._capture.stamps:  # comparing all of its rows with the last ones needs the room
                sealing.result()
                self._forget_rows()
            table = self._origins(table)
            return replace(table, seal=sealing.result())

    # Reading

    def _reader_version(self, reader: str) -> str:
        """Today's version of the reader; in a replay, the one that was recorded."""
        if self._recorded:
            return self._recorded.reader
        return versions.current(reader)

    def _reading_name(self, reader: str) -> str:
        definition = self._definition
        return version_of(
            self._capture.records_from, reader, definition.options, definition.match_version, definition.attributes
        )

    @cached_property
    def _spool(self) -> Spool:
        if self._capture.stamps:
            return stamped_spool(self._blobs, self._definition, self._capture.stamps, self._tabulator.scratch)
        return make_spool(
            self._blobs,
            self._definition,
            self._capture,
            self._tabulator.scratch,
            recorded=self._recorded,
            opened=self._tabulator.opened,
            progress=lambda rows: self._report("reading", rows),
        )

    def _forget_rows(self) -> None:
        self._fresh_rows = None
        self.__dict__.pop("_spool", None)
        pa.default_memory_pool().release_unused()

    def _report(self, doing: str, done: int, total: int | None = None) -> None:
        self._tabulator.progress(f"{self._definition.name}: {self._capture.name}, {doing}", done, total)

    # 1. Survey

    def _survey(self, field: str, reading: str) -> _Survey:
        # These three settings cannot change a convention.
        rule = replace(self._tabulator.evaluators[field].rule, check=None, places=None, factor=None)
        step = version_of(reading, rule, self._capture.published)
        column = self._done.columns.get(field) if self._done else None
        if column and column.survey == step:
            return _Survey(step, column.convention)

        setting = f"sources.{self._definition.name}.fields.{field}"
        try:
            return _Survey(step, self._find_convention(field))
        except AmbiguousError as error:
            error.at(self._place_of_doubt(field, error))
            error.at(setting)
            if not (self._on_trial and self._earlier.tables):
                raise
            self.doubts[field] = error
            return _Survey(step, self._earlier.tables[-1].columns[field].convention)
        except MunimentError as error:
            error.at(setting)
            raise

    def _find_convention(self, field: str) -> Convention:
        evaluator = self._tabulator.evaluators[field]
        names = raw_columns(self._definition, field)

        def over_parts(look: Callable[[Sequence[pa.Array], int], T]) -> Iterator[T]:
            return in_order(lambda part: look([whole(part[name]) for name in names], len(part)), self._spool.parts)

        def traits(attribute: int) -> ColumnTraits:
            slot = self._definition.attributes.index(evaluator.rule.attributes[attribute])
            column = self._spool.found[slot]
            if column is None:
                return ColumnTraits()
            return self._spool.reading.traits(column)

        return evaluator.convention(over_parts, traits, self._capture.published)

    def _place_of_doubt(self, field: str, error: AmbiguousError) -> str:
        """Where the ambiguous text is: in the rule's lookup table, or else at a line of the capture."""
        lookup = self._tabulator.evaluators[field].rule.lookup
        if lookup:
            return self._definition.fields[field].names[lookup.table]
        return self._spool.place_of(error.example, raw_columns(self._definition, field))

    # 2. Records

    def _records(self, reader: str, reading: str, surveys: dict[str, _Survey]) -> Table:
        truncated = self._done.truncated if self._done else self._spool.reading.truncated
        complete = self._capture.complete and not truncated and self._definition.mode == "snapshot"
        changes_will_do = complete and self._reads_like_the_last(reader, surveys)
        conventions = self._identifying_conventions(surveys)
        step = self._records_name(reading, complete, changes_will_do, conventions)
        if self._done and self._done.step == step:
            return self._done

        full: bool | None = None  # the amount of change decides
        if not changes_will_do:
            full = True
        elif self._recorded:
            full = self._recorded.full

        spool = self._spool
        self._report("comparing and storing", 0)
        doubts = None
        if self._keeps_known_keys:
            known = with_known_keys(self._blobs, self._known, spool.parts, conventions)
            numbers = spool.reading.twin_numbers.get(self._definition.match_version, {})
            spool = dataclasses.replace(spool, parts=with_twins_in_place(known.parts, numbers))
            if known.doubts:
                doubts = put_table(self._blobs, known.doubts)
        records = write_records(self._blobs, spool, self._earlier, complete=complete, full=full, also=self._erased())
        self._fresh_rows = records.rows
        return Table(
            capture=self._capture.number,
            reading=reading,
            step=step,
            reader=reader,
            layouts=spool.reading.layouts,
            header=tuple(spool.reading.columns),
            found=spool.found,
            unmapped=spool.unmapped,
            complete=complete,
            full=records.full,
            counts=records.counts,
            parts=records.parts,
            vanished=records.vanished,
            rejects=records.rejects,
            doubts=doubts,
            truncated=truncated,
            unended=spool.unended,
            broken_end=spool.broken_end,
        )

    def _erased(self) -> list[int]:
        """In a replay, the stored records that have lost cells. What made them differ may be among those."""
        if not self._recorded or self._recorded.full:
            return []
        return erased_records(self._blobs, self._capture, self._recorded)

    @property
    def _keeps_known_keys(self) -> bool:
        return bool(self._definition.match.content and self._known.tables)

    def _identifying_conventions(self, surveys: dict[str, _Survey]) -> dict[str, Convention]:
        """A replay of some fields surveys no others, so it takes theirs from the record."""
        conventions = {}
        for field in identifying_fields(self._known.definition).values():
            if self._recorded and field not in surveys:
                conventions[field] = self._recorded.columns[field].convention
            else:
                conventions[field] = surveys[field].convention
        return conventions

    def _reads_like_the_last(self, reader: str, surveys: dict[str, _Survey]) -> bool:
        """An unchanged row can stay in an earlier table only if it is read and understood there as it is here."""
        tables = self._earlier.tables
        if not tables:
            return False
        last = tables[-1]
        if not last.complete or last.reader != reader:
            return False
        if any(last.columns[field].convention != survey.convention for field, survey in surveys.items()):
            return False
        return all(self._capture.could_confirm(tables[t].capture) for t in self._earlier.standing)

    def _records_name(
        self, reading: str, complete: bool, changes_will_do: bool, conventions: dict[str, Convention]
    ) -> str:
        if self._recorded:
            return self._recorded.step
        compared_with = []
        if complete:
            compared_with = [self._earlier.tables[t].reading for t in self._earlier.standing]
        name = version_of(reading, complete, changes_will_do, compared_with)
        if not self._keeps_known_keys:
            return name
        # A key can come from any earlier table. The name of a field's values takes in its rule's version.
        last = self._known.tables[-1]
        values = [last.columns[field].step for field in conventions]
        return version_of(name, conventions, last.step, values, subject_of(self._definition))

    # 3. Values

    def _values(self, table: Table, surveys: dict[str, _Survey]) -> Table:
        steps = self._value_names(table, surveys)
        columns = {}
        for field, column in table.columns.items():
            if steps.get(field) == column.step:
                columns[field] = replace(column, survey=surveys[field].step)

        due = {field: survey.convention for field, survey in surveys.items() if field not in columns}
        if due:
            addresses, tallies = self._run_rules(table, due)
            for field, convention in due.items():
                columns[field] = Column(
                    survey=surveys[field].step,
                    step=steps[field],
                    values=addresses,
                    convention=convention,
                    tally=tallies[field],
                )
        return replace(table, columns=columns)

    def _value_names(self, table: Table, surveys: dict[str, _Survey]) -> dict[str, str]:
        """A field comes after its inputs, so their names go into its own."""
        steps: dict[str, str] = {}
        for field, mapping in self._definition.fields.items():
            inputs = [steps[item.field] for item in mapping.rule.inputs]
            steps[field] = version_of(table.step, mapping.version, surveys[field].convention, inputs)
        return steps

    def _run_rules(self, table: Table, due: dict[str, Convention]) -> tuple[tuple[str, ...], dict[str, Tally]]:
        """Store the values of these fields. Returns the address of a blob for each part, and each field's tally."""
        definition = self._definition
        stored_inputs = [field for field in definition.closure(*due) if field not in due]
        shape = Shape(stored_inputs, definition.slots(*due), origins=False)
        finished = count(1)

        def run_part(part: int) -> tuple[str, dict[str, Tally]]:
            if self._fresh_rows:
                rows = self._fresh_rows[part]
            else:
                rows = read_part(self._blobs, definition, table, 0, part, shape)
            evaluators = self._tabulator.evaluators
            results = claims.evaluate(definition, evaluators, due, rows, redacted=bool(self._capture.redacted))
            self._report("applying rules", next(finished), len(table.parts))
            address = claims.write_values(self._blobs, definition, rows, results)
            return address, {field: claims.tally_cells(cells) for field, cells in results.items()}

        addresses = []
        totals = dict.fromkeys(due, Tally())
        for address, tallies in in_parallel(run_part, range(len(table.parts))):
            addresses.append(address)
            for field in due:
                totals[field] += tallies[field]
        return tuple(addresses), totals

    # 4. Origins

    def _origins(self, table: Table) -> Table:
        chains = {field: self._chain_name(field, column) for field, column in table.columns.items()}
        due = [field for field, chain in chains.items() if table.columns[field].chain != chain]
        if not due:
            return table

        source = self._source_with(table)
        tallies = None
        if self._definition.traits.stores_contexts:
            origins = stamped_origins(self._blobs, source, self._earlier, due)
        else:
            addresses, tallies = claims.write_origins(self._blobs, source, self._earlier, due)
            origins = dict.fromkeys(due, addresses)
        columns = dict(table.columns)
        for field in due:
            columns[field] = replace(columns[field], chain=chains[field], origins=origins[field])

        # The values step tallied the stored rows. Those are the capture's claims only if all are there, one to a key.
        if not table.full or table.counts.repeated:
            if not tallies:
                tallies = claims.tally_last(self._blobs, self._source_with(replace(table, columns=dict(columns))), due)
            for field in due:
                columns[field] = replace(columns[field], tally=tallies[field])
        return replace(table, columns=columns)

    def _chain_name(self, field: str, column: Column) -> str:
        """An origin can lie in any earlier table, so this name takes in the one before it."""
        previous = self._earlier.tables[-1].columns[field].chain if self._earlier.tables else None
        return version_of(column.step, previous)

    def _source_with(self, table: Table) -> Source:
        return replace(self._earlier, tables=(*self._earlier.tables, table))

    # 5. Seal

    def _seal(self, table: Table) -> Seal | None:
        if self._recorded or not table.parts:  # salts are random, so a replay checks the stored seal instead
            return table.seal
        definition = self._definition
        records = records_to_seal(self._blobs, definition, self._capture, table, self._fresh_rows)
        groups = record_groups(definition, table, definition.slots(*definition.personal), definition.aggregated)
        return self._tabulator.seals.get(records.step(groups)) or make_seal(self._blobs, records, groups)
