"""A whole capture, read from its stored bytes and matched: the input of the steps that follow."""

import secrets
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import Capture
from muniment.model.layout import MEMBER_SPAN, in_words, locate
from muniment.model.names import Attribute, find_column, is_unnamed
from muniment.model.rules import Term, Type
from muniment.model.state import Convention, SourceDefinition, Table
from muniment.read.members import files_of
from muniment.read.protocol import ColumnTraits
from muniment.read.reading import Reading, open_reading, reopen_reading
from muniment.rules import dates, keys, match, types
from muniment.rules.convention import AmbiguousError
from muniment.store.blobs import Blobs
from muniment.store.tables import RECORDS, REJECTS, raw_name
from muniment.support.columns import blanks, in_parts, whole
from muniment.support.errors import MunimentError, UnreadableError, suggest
from muniment.support.work import in_order, in_parallel

T = TypeVar("T")
_IN_MEMORY = 512 << 20


class Opened(NamedTuple):
    """A capture that `add` has looked at. Opening a workbook or a JSON file is most of the cost of reading it."""

    address: str
    reading: Reading


@dataclass(frozen=True)
class Spool:
    reading: Reading
    found: tuple[str | None, ...]
    unmapped: tuple[str, ...]
    parts: list[pa.Table]
    """Sound records: the columns of RECORDS, then the raw columns."""
    rejects: pa.Table
    filtered: int

    def place_of(self, text: str, columns: Sequence[str]) -> str:
        return _place_of(self.reading, self.parts, text, columns)

    @property
    def unended(self) -> tuple[int, ...]:
        """The position of the last row of each file that stops without a line end."""
        members = [number for number, sheet in enumerate(self.reading.sheets) if sheet.unended]
        positions = [chunk for part in (*self.parts, self.rejects) for chunk in part["position"].chunks]
        every = pa.chunked_array(positions, pa.int64())
        last = (pc.max(every.filter(pc.less(every, (number + 1) * MEMBER_SPAN))).as_py() for number in members)
        return tuple(position for position in last if position is not None)

    @property
    def broken_end(self) -> int | None:
        """The position of the last line, if it is in quarantine."""
        if not len(self.rejects) or self.reading.layouts[-1].counts != "line":
            return None
        last: int = pc.max(self.rejects["position"]).as_py()
        return last if all(pc.max(part["position"]).as_py() < last for part in self.parts) else None


def make_spool(
    blobs: Blobs,
    definition: SourceDefinition,
    capture: Capture,
    folder: Path,
    *,
    recorded: Table | None = None,
    opened: Opened | None = None,
    only: Container[str] | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Spool:
    """With `recorded`, read as that table was read. With `only`, just the files or pages of these addresses."""
    wanted = list(dict.fromkeys([*definition.match.attributes, *definition.attributes]))
    hints = [name for attribute in wanted for name in attribute]
    keep, parts, rows = Keeper(folder), [], 0
    with ExitStack() as stack:
        if opened and opened.address == capture.address:
            reading = opened.reading
        else:
            files = stack.enter_context(files_of(blobs, capture, folder, only))
            if recorded:
                reading = reopen_reading(files, capture.name, recorded.reader, recorded.layouts, hints, folder)
            else:
                reading = open_reading(files, capture.name, definition.options, hints, folder)
        columns = _columns(reading, wanted, definition)
        empty = set(filter(is_unnamed, reading.columns))
        read = in_parts(_batches(reading, columns, definition, empty))
        for count, part in in_order(lambda part: (len(part), _identify(part, wanted, definition)), read):
            parts.append(keep(part))
            progress(rows := rows + count)
    conventions = _conventions(reading, parts, definition, columns)
    finished = in_parallel(lambda part: _finish(part, definition, conventions), parts)
    records = [
        sound if len(sound) == len(part) else keep(sound)
        for part, (sound, _) in zip(parts, finished, strict=True)
        if len(sound)
    ]
    return Spool(
        reading,
        tuple(columns[attribute] for attribute in definition.attributes),
        tuple(name for name in reading.columns if name not in columns.values() and name not in empty),
        keys.with_twins_numbered(records) if definition.match.by_row else records,
        pa.concat_tables([REJECTS.empty_table(), *(rejects for _, rejects in finished)]),
        rows - sum(len(sound) + len(rejects) for sound, rejects in finished),
    )


def _columns(
    reading: Reading, wanted: Sequence[Attribute], definition: SourceDefinition
) -> dict[Attribute, str | None]:
    columns = {}
    for attribute in wanted:
        try:
            index = find_column(attribute, reading.columns)
        except MunimentError as error:
            raise error.at(reading.name) from None
        # JSON leaves out an attribute that is null, so a list without records has no columns to miss.
        if index is None and attribute in definition.match.attributes and reading.columns:
            advice = suggest(attribute[0], reading.columns)
            if definition.match.identifying == (attribute,):
                setting = "key" if definition.match.key else "entity"
                advice += f' If it was renamed, write {setting} = {{ from = ["NEW NAME", "{attribute[0]}"] }}.'
            raise UnreadableError(f'{reading.name} has no column "{attribute[0]}".', advice)
        columns[attribute] = None if index is None else reading.columns[index]
    return columns


def _batches(
    reading: Reading, columns: dict[Attribute, str | None], definition: SourceDefinition, empty: set[str]
) -> Iterator[pa.Table]:
    """A column without a name is taken out of `empty` once a sound row has a cell in it."""
    keyless = [] if definition.match.key else reading.own_columns
    names = list(dict.fromkeys([*filter(None, columns.values()), *keyless]))
    for batch in reading.batches([*names, *reading.unnamed_columns]):
        cells, rows = dict(zip(names, batch.cells[: len(names)], strict=True)), len(batch.positions)
        empty.difference_update(batch.filled_among(reading.unnamed_columns))
        table = {"position": batch.positions, "fault": with_repeated_headers(batch.faults, cells)}
        if not definition.match.key:
            table["content"] = match.content_keys(keyless, [cells[name] for name in keyless], rows)
        yield pa.table(
            table | {str(index): cells[name] if name else blanks(rows) for index, name in enumerate(columns.values())}
        )


def with_repeated_headers(faults: pa.Array, cells: dict[str, pa.Array]) -> pa.Array:
    """Files joined end to end keep their headers."""
    repeated = None
    for name, column in cells.items():
        same = pc.equal(column, pa.scalar(name, pa.string()))
        repeated = same if repeated is None else pc.and_(repeated, same)
        if not repeated.true_count:
            return faults
    return faults if repeated is None else pc.if_else(repeated, "the header again, not a record", faults)


def _identify(part: pa.Table, wanted: Sequence[Attribute], definition: SourceDefinition) -> pa.Table:
    cells = {attribute: whole(part[str(index)]) for index, attribute in enumerate(wanted)}
    content = None if definition.match.key else whole(part["content"])
    found = match.identify(definition.match, cells, whole(part["fault"]), content)
    raw = {raw_name(slot): cells[attribute] for slot, attribute in enumerate(definition.attributes)}
    table = pa.table({"position": whole(part["position"])} | found | raw)
    return table.filter(found["kept"]) if found["kept"].false_count else table


def _conventions(
    reading: Reading, parts: list[pa.Table], definition: SourceDefinition, columns: dict[Attribute, str | None]
) -> dict[str, Convention]:
    rule = definition.match
    conventions = {"effective": Convention(), "confidence": Convention("point")}

    def traits(term: Term) -> ColumnTraits:
        return ColumnTraits() if term.expression else reading.traits(str(columns[term.attributes[0]]))

    kinds: dict[str, Type] = {}
    if rule.effective and (clock := traits(rule.effective)).epoch:
        conventions["effective"] = Convention(dates.EPOCH, zone=clock.zone, wall_clock=clock.wall_clock)
    elif rule.effective and not rule.effective_format:
        kinds["effective"] = "date"
    if rule.confidence and not rule.confidence.expression and not traits(rule.confidence).numeric:
        kinds["confidence"] = "float"

    def over_column(name: str, look: Callable[[pa.Array], T]) -> list[T]:
        return [look(whole(part[name])) for part in parts]

    for name, kind in kinds.items():
        try:
            conventions[name] = Convention(types.settle(partial(over_column, name), kind))
        except AmbiguousError as error:
            shape = '{ from = "COLUMN", format = "…" }' if name == "effective" else '{ sql = "COLUMN::DOUBLE" }'
            error.advice += f" For `{name}`, write {shape}."
            raise error.at(f"{_place_of(reading, parts, error.example, [name])}, `{name}`") from None
    return conventions


def _finish(
    part: pa.Table, definition: SourceDefinition, conventions: dict[str, Convention]
) -> tuple[pa.Table, pa.Table]:
    done = pa.table(
        match.finish(definition.match, {name: whole(part[name]) for name in part.column_names}, conventions)
    )
    sound = done.select([*RECORDS.names, *map(raw_name, range(len(definition.attributes)))])
    if done["reason"].null_count == len(done):
        return sound, REJECTS.empty_table()
    return sound.filter(done["reason"].is_null()), done.select(REJECTS.names).filter(done["reason"].is_valid())


def _place_of(reading: Reading, parts: Sequence[pa.Table], text: str, columns: Sequence[str]) -> str:
    """The file, and the first line at which one of these columns holds the text."""
    for part in parts:
        for column in columns:
            if len(positions := part["position"].filter(pc.match_substring(part[column], text))):
                place = locate(reading.layouts, positions[0].as_py())
                place.pop("sheet", None)
                return f"{reading.name} {in_words(place)}"
    return reading.name


class Keeper:
    """Keeps parts in memory up to a budget, and the rest in files that are mapped back in."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._room = folder, _IN_MEMORY

    def __call__(self, part: pa.Table) -> pa.Table:
        self._room -= part.nbytes
        if self._room >= 0:
            return part
        path = str(self._folder / secrets.token_hex(8))
        with pa.ipc.new_file(path, part.schema) as writer:
            writer.write_table(part)
        return pa.ipc.open_file(pa.memory_map(path)).read_all()
