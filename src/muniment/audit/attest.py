"""`attest`: a table from a file or a dataframe, graded against the evidence."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.audit.paths import remade_tokens
from muniment.deliver.columns_of import as_canonical, as_ids, column_named, convention_of, fields_of
from muniment.deliver.grade import Theirs, graded, with_remade
from muniment.deliver.gradebook import Gradebook
from muniment.model.layout import ReadOptions, in_words, locate
from muniment.model.state import FieldDefinition, Source
from muniment.proof.findings import Trust
from muniment.proof.replay_tables import TableReplay
from muniment.read.arrow_text import as_text
from muniment.read.reading import open_reading
from muniment.resolve.attached import attached_rows
from muniment.resolve.competitors import Competitors
from muniment.resolve.view import StoreView
from muniment.rules.convention import AmbiguousError
from muniment.store.tables import Shape
from muniment.support.columns import texts, trimmed, whole
from muniment.support.engine import Database
from muniment.support.errors import DamageError, InputError, UncheckedError, suggest
from muniment.support.work import Progress, scratch

_NULLS = ("\\N", "NULL", "#N/A")
"""What database dumps and spreadsheets write for no value."""
_NULLS_UNLESS_TEXT = ("NA", "N/A", "NaN", "nan", "null", "None")


class Given(NamedTuple):
    """The table to grade. `names` are all of its columns, and `locate` puts a row's place into words."""

    name: str
    names: list[str]
    cells: pa.Table
    """As text, with `(n)` for the place of each row."""
    plain: set[str]
    """The columns whose format leaves no doubt how numbers and dates are written."""
    locate: Any


def from_file(path: Path, hints: Sequence[str], options: ReadOptions) -> Given:
    """Read the table to grade from a file, in any format that a source can have."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "Check the path.")
    with scratch() as folder:
        reading = open_reading(path, path.name, options, hints, folder)
        schema, parts = pa.schema([("(n)", pa.int64()), *((name, pa.string()) for name in reading.columns)]), []

        def place(position: int) -> str:
            return in_words(locate(reading.layouts, position))

        for batch in reading.batches(reading.columns):
            if batch.faults.null_count < len(batch.faults):
                row = pc.index(batch.faults.is_valid(), True).as_py()
                problem = f"{path.name} {place(batch.positions[row].as_py())}: {batch.faults[row].as_py()}."
                raise InputError(problem, "Mend that row, since it cannot be graded.")
            parts.append(pa.table([batch.positions, *batch.cells], schema=schema))
        plain = {name for name in reading.columns if reading.traits(name).numeric}
    return Given(
        name=path.name,
        names=reading.columns,
        cells=pa.concat_tables([schema.empty_table(), *parts]),
        plain=plain,
        locate=place,
    )


def from_frame(frame: Any, wanted: Sequence[str]) -> Given:
    """Take the wanted columns of the table to grade from a dataframe, as text."""
    from muniment.support import frames

    table = frames.to_arrow(frame, wanted)
    cells = {name: as_text(whole(table[name])) for name in wanted}
    for name in wanted:
        if pa.types.is_floating(table[name].type):
            cells[name] = pc.if_else(pc.fill_null(pc.is_nan(whole(table[name])), False), "", cells[name])
    plain = {name for name in wanted if pa.types.is_floating(table[name].type) or pa.types.is_decimal(table[name].type)}
    rows = pa.table({"(n)": pa.arange(0, len(table))} | cells)
    return Given(
        name="the table", names=frames.names_of(frame), cells=rows, plain=plain, locate=lambda n: f"row {n + 1}"
    )


def require_replay(
    view: StoreView,
    sources: Sequence[Source],
    fields: Sequence[str],
    trust: Trust,
    progress: Progress,
    *,
    joins: bool = True,
) -> pa.Array:
    """A cell is called reproduced only if its claim has just been made again from the stored bytes.

    With `joins`, so is all that the fields read of other entities in these sources' jurisdictions. Returns the
    tokens of the workers' claims that were made again.
    """
    scrubbed, view = view.scrubbed, view.unmasked()
    places, needed = {source.definition.jurisdiction for source in sources}, view.closure(*fields)
    with scratch() as folder:
        replay = TableReplay(view, folder, trust, progress)
        for source in sources:
            replay.one(view, source, needed)
        joined = view.joined(*fields) if joins else {}
        for kind, read in joined.items():
            other = view.of_kind(kind)
            for source in other.sources():
                if source.definition.jurisdiction in places:
                    replay.one(other, source, sorted(read))
    for problem in replay.findings.failures:
        raise DamageError(
            f"The evidence does not replay. {problem.what}: {scrubbed(problem.problem)}", "See `muniment replay --all`."
        )
    for problem in replay.findings.unchecked:
        raise UncheckedError(f"{problem.what}: {problem.problem}")
    if not replay.remade:
        return texts([])
    with Database() as db:
        return whole(db.table(f"SELECT token FROM {remade_tokens(db, replay)}")["token"]).cast(pa.string())


def competitors_of(view: StoreView, source: str | None, jurisdiction: str | None, fields: Sequence[str]) -> Competitors:
    """The sources whose claims a table is graded against: the one named, or those of a jurisdiction."""
    if source:
        one = view.source(source)
        if one.withdrawn:
            raise InputError(f"{source} was withdrawn, so it is evidence of nothing.", "Name another source.")
        return Competitors(view, one.definition.jurisdiction, fields, only=one)
    known = view.jurisdictions
    if jurisdiction not in known and (jurisdiction or len(known) != 1):
        raise InputError("Give --source, or a --jurisdiction that the store has.", suggest(jurisdiction or "", known))
    return Competitors(view, jurisdiction or known[0], fields)


def columns_of(
    view: StoreView, name: str, names: Sequence[str], key: str, renamed: Mapping[str, str], only: Sequence[str]
) -> tuple[str, dict[str, str]]:
    """A table's key column, and which of its other columns are graded as which fields."""
    key = column_named(key, names, name)
    return key, fields_of(view, name, names, renamed, only, [key])


def grade(
    competitors: Competitors, given: Given, key: str, columns: dict[str, str], limit: int | None, remade: pa.Array
) -> tuple[Gradebook, pa.Table]:
    """The counts, and each column's token and grade in the order of the rows."""
    cells = {"n": given.cells["(n)"], "id": as_ids(given.cells[key])}
    for index, (column, name) in enumerate(columns.items()):
        cells[str(index)] = _canonical_cells(given, column, competitors.view.fields[name])
    table, tally = pa.table(cells), Gradebook(list(columns), limit)
    names = {f"{n}.{part}": f"{column}_{part}" for n, column in enumerate(columns) for part in ("token", "grade")}
    done = [pa.table({"n": pa.array([], pa.int64())} | dict.fromkeys(names, texts([])))]
    theirs = Theirs(table.schema, lambda: [table], columns)
    for batch in with_remade(graded(competitors, theirs, by_key=_by_key(competitors, table)), remade):
        tally.add(batch, "n", given.locate)
        done.append(batch.select(["n", *names]))
    return tally, pa.concat_tables(done).sort_by("n").select(list(names)).rename_columns(list(names.values()))


def _canonical_cells(given: Given, column: str, field: FieldDefinition) -> pa.ChunkedArray:
    """A column's cells, written as the store writes the values of its field."""
    nulls = list(_NULLS)
    if field.type != "text":
        nulls += _NULLS_UNLESS_TEXT
    parts = [pc.if_else(pc.is_in(part, texts(nulls)), "", part) for part in given.cells[column].chunks]
    try:
        convention = None if column in given.plain else convention_of(field, parts)
    except AmbiguousError as error:
        error.advice = "Write it like 1234.5 or 2024-03-14."
        raise error.at(f"{given.name}, column {column}") from None
    return pa.chunked_array([as_canonical(trimmed(part), field, convention) for part in parts], pa.string())


def _by_key(competitors: Competitors, table: pa.Table) -> bool:
    """A table about one source may name its listings, or the parcels that they are about."""
    if not competitors.alone or competitors.sources[0].definition.match.by_key:
        return False
    with Database() as db:
        rows, ids = attached_rows(db, competitors.view, competitors.sources[0], Shape()), db.name(table.select(["id"]))
        keys, entities = (
            db.rows(f"SELECT count(*) FROM {ids} SEMI JOIN {rows} ON id = {name}")[0][0] for name in ("key", "entity")
        )
    return bool(keys > entities)
