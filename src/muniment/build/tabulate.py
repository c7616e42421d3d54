"""From one capture to its table. Each step is named by the hash of its inputs, and skipped if it has been done.

Steps write blobs and never the ledger, so a plan, a build and a replay all run this same code.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build import claims
from muniment.build.records import write_records
from muniment.build.spool import Opened, Spool, make_spool
from muniment.build.stamped import stamped_spool, with_contexts
from muniment.model.canonical import version_of
from muniment.model.captures import Capture
from muniment.model.state import Column, Convention, Source, SourceDefinition, Table, Tally
from muniment.read import versions
from muniment.read.protocol import ColumnTraits
from muniment.rules.convention import AmbiguousError
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, raw_columns, read_part
from muniment.support.columns import whole
from muniment.support.errors import MunimentError
from muniment.support.work import Progress, in_order, in_parallel

T = TypeVar("T")


class Tabulator:
    def __init__(
        self,
        blobs: Blobs,
        definition: SourceDefinition,
        replies: Replies,
        scratch: Path,
        progress: Progress,
        opened: Opened | None = None,
    ) -> None:
        self.opened = opened
        self.blobs, self.definition, self.scratch, self.progress = blobs, definition, scratch, progress
        self.evaluators = {field: Evaluator(blobs, mapping, replies) for field, mapping in definition.fields.items()}

    def table(self, earlier: Source, capture: Capture, done: Table | None, recorded: Table | None = None) -> Table:
        """The table that follows `earlier`'s. Steps are reused from `done`; `recorded` is the table being replayed."""
        return _Steps(self, earlier, capture, done, recorded).run()

    def on_trial(self, earlier: Source, capture: Capture) -> tuple[Table, dict[str, AmbiguousError]]:
        """A new capture's table, and the fields that could be read two ways. With any, the table is only for guards."""
        doubts: dict[str, AmbiguousError] = {}
        steps = _Steps(self, earlier, capture, None, None)
        steps.doubts = doubts
        return steps.run(), doubts


class _Steps:
    def __init__(
        self, shared: Tabulator, earlier: Source, capture: Capture, done: Table | None, recorded: Table | None
    ) -> None:
        self._shared, self._blobs, self._definition = shared, shared.blobs, shared.definition
        self._earlier, self._capture, self._recorded = earlier, capture, recorded
        self._done = done if done and done.reading == self._reading_step(self._label(done.reader)) else None
        self._task = f"{self._definition.name}: {capture.name}"
        self._fresh: list[pa.Table] | None = None
        self.doubts: dict[str, AmbiguousError] | None = None
        """If given, an ambiguous field is noted here, and read as it was in the table before."""

    def run(self) -> Table:
        reader = self._label(self._done.reader if self._done else self._spool.reading.reader)
        reading = self._reading_step(reader)
        surveys = {field: self._survey(field, reading) for field in self._definition.fields}
        table = self._records(reader, reading, {field: convention for field, (_, convention) in surveys.items()})
        table = self._values(table, surveys)
        return self._origins(table)

    def _label(self, reader: str) -> str:
        return self._recorded.reader if self._recorded else versions.current(reader)

    def _reading_step(self, reader: str) -> str:
        definition = self._definition
        given = self._capture.records_from
        return version_of(given, reader, definition.options, definition.match_version, definition.attributes)

    @cached_property
    def _spool(self) -> Spool:
        if self._capture.stamps:
            return stamped_spool(self._blobs, self._definition, self._capture.stamps, self._shared.scratch)
        return make_spool(
            self._blobs,
            self._definition,
            self._capture,
            self._shared.scratch,
            recorded=self._recorded,
            opened=self._shared.opened,
            progress=lambda rows: self._shared.progress(f"{self._task}, reading", rows, None),
        )

    def _survey(self, field: str, reading: str) -> tuple[str, Convention]:
        """The step's name, and the convention of the field's column."""
        evaluator, names = self._shared.evaluators[field], raw_columns(self._definition, field)
        step = version_of(
            reading, replace(evaluator.rule, check=None, places=None, factor=None), self._capture.published
        )
        if self._done and (column := self._done.columns.get(field)) and column.survey == step:
            return step, column.convention

        def survey(look: Callable[[Sequence[pa.Array], int], T]) -> Iterator[T]:
            return in_order(lambda part: look([whole(part[name]) for name in names], len(part)), self._spool.parts)

        def traits(attribute: int) -> ColumnTraits:
            found = self._spool.found[self._definition.attributes.index(evaluator.rule.attributes[attribute])]
            return ColumnTraits() if found is None else self._spool.reading.traits(found)

        try:
            return step, evaluator.convention(survey, traits, self._capture.published)
        except MunimentError as error:
            if isinstance(error, AmbiguousError):
                lookup = evaluator.rule.lookup
                table = self._definition.fields[field].names[lookup.table] if lookup else None
                error.at(table or self._spool.place_of(error.example, names))
            error.at(f"sources.{self._definition.name}.fields.{field}")
            if not (isinstance(error, AmbiguousError) and self.doubts is not None and self._earlier.tables):
                raise
            self.doubts[field] = error
            return step, self._earlier.tables[-1].columns[field].convention

    def _records(self, reader: str, reading: str, conventions: dict[str, Convention]) -> Table:
        tables = self._earlier.tables
        truncated = self._done.truncated if self._done else self._spool.reading.truncated
        complete = self._capture.complete and not truncated and self._definition.mode == "snapshot"
        # An unchanged row can stay in an earlier table only if it is read and understood there as it is here.
        last = tables[-1] if tables and complete else None
        alike = last and last.complete and last.reader == reader
        alike = alike and last and all(last.columns[field].convention == given for field, given in conventions.items())
        alike = alike and all(self._capture.could_confirm(tables[t].capture) for t in self._earlier.standing)
        step = version_of(
            reading, complete, bool(alike), [tables[t].reading for t in self._earlier.standing if complete]
        )
        step = self._recorded.step if self._recorded else step
        if self._done and self._done.step == step:
            return self._done
        spool = self._spool
        self._shared.progress(f"{self._task}, comparing and storing", 0, None)
        full = True if not alike else self._recorded.full if self._recorded else None
        records = write_records(self._blobs, spool, self._earlier, complete=complete, full=full)
        self._fresh = records.rows
        return Table(
            self._capture.number,
            reading,
            step,
            reader,
            spool.reading.layouts,
            tuple(spool.reading.columns),
            spool.found,
            spool.unmapped,
            complete,
            records.full,
            records.counts,
            records.parts,
            records.vanished,
            records.rejects,
            truncated,
            unended=spool.unended,
            broken_end=spool.broken_end,
        )

    def _values(self, table: Table, surveys: dict[str, tuple[str, Convention]]) -> Table:
        definition = self._definition
        steps: dict[str, str] = {}
        for field, mapping in definition.fields.items():
            inputs = [steps[item.field] for item in mapping.rule.inputs]
            steps[field] = version_of(table.step, mapping.version, surveys[field][1], inputs)
        kept = {
            field: replace(column, survey=surveys[field][0])
            for field, column in table.columns.items()
            if steps.get(field) == column.step
        }
        todo = {field: convention for field, (_, convention) in surveys.items() if field not in kept}
        known = [field for field in definition.closure(*todo) if field in kept]
        shape, finished = Shape(known, definition.slots(*todo), origins=False), count(1)

        def work(part: int) -> tuple[str, dict[str, Tally]]:
            rows = self._fresh[part] if self._fresh else read_part(self._blobs, definition, table, 0, part, shape)
            done = claims.evaluate(definition, self._shared.evaluators, todo, rows)
            self._shared.progress(f"{self._task}, applying rules", next(finished), len(table.parts))
            tallies = {field: claims.tally_cells(cells) for field, cells in done.items()}
            return claims.write_values(self._blobs, definition, rows, done), tallies

        results = in_parallel(work, range(len(table.parts))) if todo else []
        columns = dict(kept)
        for field, convention in todo.items():
            values, tally = tuple(blob for blob, _ in results), sum((part[field] for _, part in results), Tally())
            columns[field] = Column(surveys[field][0], steps[field], values, convention, tally=tally)
        return replace(table, columns=columns)

    def _origins(self, table: Table) -> Table:
        last = self._earlier.tables[-1] if self._earlier.tables else None
        chains = {
            field: version_of(column.step, last.columns[field].chain if last else None)
            for field, column in table.columns.items()
        }
        todo = [field for field, chain in chains.items() if table.columns[field].chain != chain]
        if not todo:
            return table

        def source_with(table: Table) -> Source:
            return replace(self._earlier, tables=(*self._earlier.tables, table))

        origins, tallies = claims.write_origins(self._blobs, source_with(table), self._earlier, todo)
        if self._definition.traits.stores_contexts:
            origins = with_contexts(self._blobs, source_with(table), todo, origins)
        columns = table.columns | {
            field: replace(table.columns[field], chain=chains[field], origins=origins) for field in todo
        }
        if not table.full or table.counts.repeated:
            tallies = tallies or claims.tally_last(self._blobs, source_with(replace(table, columns=columns)), todo)
            columns |= {field: replace(columns[field], tally=tallies[field]) for field in todo}
        return replace(table, columns=columns)
