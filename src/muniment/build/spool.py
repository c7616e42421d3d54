"""A whole capture, read from its stored bytes and matched: the input of the steps that follow."""

import secrets
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.erased_twins import with_twins_in_place
from muniment.build.slots import SlotColumns
from muniment.model.captures import Capture
from muniment.model.layout import MEMBER_SPAN, in_words, locate, row_of
from muniment.model.names import Attribute, find_column, is_unnamed
from muniment.model.rules import MatchRule, Term, Type
from muniment.model.state import Convention, SourceDefinition, Table
from muniment.read.protocol import ColumnTraits
from muniment.read.reading import Reading
from muniment.read.redacted import has_original, reading_of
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
    as_kept: bool = False
    """It was read from the store, and so from any redacted copy."""


@dataclass(frozen=True)
class Spool:
    """Every record of one capture, with its key and entity, sorted into the sound and the rejected."""

    reading: Reading
    found: tuple[str | None, ...]
    """The column that gave each of the source's attributes."""
    unmapped: tuple[str, ...]
    parts: list[pa.Table]
    """Sound records: the columns of RECORDS, then the raw columns."""
    rejects: pa.Table
    filtered: int
    """How many records the source's filter left out."""

    def place_of(self, text: str, columns: Sequence[str]) -> str:
        """The file, and the first line at which one of these columns holds the text."""
        return _place_of(self.reading, self.parts, text, columns)

    @property
    def unended(self) -> tuple[int, ...]:
        """The position of the last row of each file that stops without a line end."""
        chunks = [chunk for part in (*self.parts, self.rejects) for chunk in part["position"].chunks]
        positions = pa.chunked_array(chunks, pa.int64())
        last_rows = []
        for member, sheet in enumerate(self.reading.sheets):
            if not sheet.unended:
                continue
            up_to_its_end = positions.filter(pc.less(positions, (member + 1) * MEMBER_SPAN))
            if len(up_to_its_end):
                last_rows.append(pc.max(up_to_its_end).as_py())
        return tuple(last_rows)

    @property
    def broken_end(self) -> int | None:
        """The position of the last line, if it is in quarantine."""
        if not len(self.rejects) or self.reading.layouts[-1].counts != "line":
            return None
        last: int = pc.max(self.rejects["position"]).as_py()
        if all(pc.max(part["position"]).as_py() < last for part in self.parts):
            return last
        return None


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
    """Read a capture from its stored bytes, and give each record its key and entity.

    `folder` is for scratch files, and must outlast the spool. With `recorded`, the capture is read as that table was.
    With `only`, just the files or pages of these addresses are read. Raises UnreadableError without a key's column.
    """
    wanted = list(dict.fromkeys([*definition.match.attributes, *definition.attributes]))
    hints = definition.match.published_names(wanted)
    keep = Keeper(folder)
    parts = []
    rows_read = 0
    with ExitStack() as stack:
        if opened and opened.address == capture.address and (opened.as_kept or has_original(blobs, capture)):
            reading = opened.reading
        else:
            how = recorded or definition.options
            reading = stack.enter_context(reading_of(blobs, capture, how, hints, folder, only))
        verdicts = reading.verdicts.get(filter_name(definition.match), {})
        slots = None
        if definition.match.slots:
            slots = SlotColumns(definition.match.slots, reading, wanted)
            slots.require(_required(definition))
            reading = slots.noted_in_layouts()
        columns = _columns(reading, wanted, definition, slots)
        empty = set(filter(is_unnamed, reading.columns))
        read = in_parts(_batches(reading, columns, definition, slots, empty))
        for count, part in in_order(lambda part: (len(part), _identify(part, wanted, definition, verdicts)), read):
            parts.append(keep(part))
            rows_read += count
            progress(rows_read)

        # A record's date and confidence can be read only once their whole columns have been seen.
        conventions = _conventions(reading, parts, definition, columns)
        finished = in_parallel(lambda part: _finish(part, definition, conventions), parts)
        records = []
        for part, (sound, _) in zip(parts, finished, strict=True):
            if not len(sound):
                continue
            if len(sound) < len(part):  # filtering made a copy
                sound = keep(sound)
            records.append(sound)
        found = tuple(columns[attribute] for attribute in definition.attributes)
        if definition.match.content:
            records = keys.with_twins_numbered(records, partial(_hashes_of_rows, reading, found))
            records = with_twins_in_place(records, reading.twin_numbers.get(definition.match_version, {}))
        elif definition.match.numbers_twins:
            records = keys.with_twins_numbered(records)
    used = {*columns.values(), *(slots.published if slots else ())}
    return Spool(
        reading=reading,
        found=found,
        unmapped=tuple(name for name in reading.columns if name not in used and name not in empty),
        parts=records,
        rejects=pa.concat_tables([REJECTS.empty_table(), *(rejects for _, rejects in finished)]),
        filtered=rows_read - sum(len(sound) + len(rejects) for sound, rejects in finished),
    )


def _hashes_of_rows(reading: Reading, found: Sequence[str | None], twins: pa.Table) -> pa.Array:
    """For each twin, a hash of every cell of its row. It orders twins, whichever columns are mapped or personal."""
    names = reading.own_columns
    if set(names) <= set(found):
        return match.content_keys(names, [whole(twins[raw_name(found.index(name))]) for name in names], len(twins))
    layouts = reading.layouts
    rows = pa.array([row_of(layouts, position) for position in twins["position"].to_pylist()], pa.int64())
    ascending = pc.unique(rows).sort()
    positions, hashes = [], []
    for batch in reading.batches(names):
        nearest = pc.min_element_wise(pc.search_sorted(ascending, batch.positions).cast(pa.int64()), len(ascending) - 1)
        is_twin = pc.equal(ascending.take(nearest), batch.positions)
        positions.append(batch.positions.filter(is_twin))
        hashes.append(match.content_keys(names, [cells.filter(is_twin) for cells in batch.cells], is_twin.true_count))
    return pa.concat_arrays(hashes).take(pc.index_in(rows, pa.concat_arrays(positions)))


def _required(definition: SourceDefinition) -> list[Attribute]:
    """The attributes without which a capture cannot be matched."""
    rule = definition.match
    # In a snapshot, records that lose a mapped column take the place of those that had it. In updates both would stay.
    if rule.repeats or definition.mode == "updates":
        return rule.attributes
    return rule.of_terms


def _columns(
    reading: Reading, wanted: Sequence[Attribute], definition: SourceDefinition, slots: SlotColumns | None
) -> dict[Attribute, str | None]:
    """The file's column for each attribute, or None. Only one that the match needs may not be absent."""
    columns = {}
    required = _required(definition)
    for attribute in wanted:
        if slots and attribute in slots.names:
            columns[attribute] = slots.names[attribute]
        else:
            columns[attribute] = _column(reading, attribute)
        # JSON leaves out an attribute that is null, so a list without records has no columns to miss.
        if columns[attribute] is None and attribute in required and reading.columns:
            advice = suggest(attribute[0], reading.columns) + _if_renamed(definition.match, attribute)
            raise UnreadableError(f'{reading.name} has no column "{attribute[0]}".', advice)
    return columns


def _column(reading: Reading, attribute: Attribute) -> str | None:
    try:
        index = find_column(attribute, reading.columns)
    except MunimentError as error:
        raise error.at(reading.name) from None
    return None if index is None else reading.columns[index]


def _if_renamed(rule: MatchRule, attribute: Attribute) -> str:
    both = f'["NEW NAME", "{attribute[0]}"]'
    if rule.identifying == (attribute,):
        setting = "key" if rule.key else "entity"
        return f" If it was renamed, write {setting} = {{ from = {both} }}."
    if attribute not in rule.content:
        return ""
    return (
        f" It helps to identify a record. If it was renamed, write {both} in its place."
        " If not, name those that every release has: key = { columns = […], repeats = true }."
    )


def _batches(
    reading: Reading,
    columns: dict[Attribute, str | None],
    definition: SourceDefinition,
    slots: SlotColumns | None,
    empty: set[str],
) -> Iterator[pa.Table]:
    """Tables of `position`, `fault`, each attribute under its index, and where all cells make the key, `content`.

    A column without a name is taken out of `empty` once a sound row has a cell in it.
    """
    by_all_cells = not (definition.match.key or definition.match.content)
    content_columns = reading.own_columns if by_all_cells else []
    shared = {attribute: name for attribute, name in columns.items() if not (slots and attribute in slots.names)}
    in_slots = slots.published if slots else []
    names = list(dict.fromkeys([*filter(None, shared.values()), *in_slots, *content_columns]))
    for batch in reading.batches([*names, *reading.unnamed_columns]):
        rows = len(batch.positions)
        cells = dict(zip(names, batch.cells[: len(names)], strict=True))
        empty.difference_update(batch.filled_among(reading.unnamed_columns))
        table = {"position": batch.positions, "fault": with_repeated_headers(batch.faults, cells)}
        if by_all_cells:
            table["content"] = match.content_keys(content_columns, [cells[name] for name in content_columns], rows)
        for index, (attribute, name) in enumerate(columns.items()):
            if attribute in shared:
                table[str(index)] = cells[name] if name else blanks(rows)
        if slots:
            yield slots.spread(pa.table(table), cells, list(columns))
        else:
            yield pa.table(table)


def with_repeated_headers(faults: pa.Array, cells: dict[str, pa.Array]) -> pa.Array:
    """Add a fault for each row whose cells are all their columns' names. Files joined end to end keep their headers."""
    if not cells:
        return faults
    is_header = pa.scalar(True)
    for name, column in cells.items():
        is_header = pc.and_(is_header, pc.equal(column, pa.scalar(name, pa.string())))
        if not is_header.true_count:
            return faults
    return pc.if_else(is_header, "the header again, not a record", faults)


def filter_name(rule: MatchRule) -> str:
    """What `Reading.verdicts` calls a source's filter."""
    return str(rule.where and (rule.where.expression or rule.where.attributes))


def _identify(
    part: pa.Table, wanted: Sequence[Attribute], definition: SourceDefinition, verdicts: Mapping[int, bool]
) -> pa.Table:
    """Add each record's key and entity, and leave out the records that the source's filter does not keep.

    `verdicts` say, by position, what the filter made of records whose cells have since been erased.
    """
    cells = {attribute: whole(part[str(index)]) for index, attribute in enumerate(wanted)}
    content = whole(part["content"]) if "content" in part.column_names else None
    found = match.identify(definition.match, cells, whole(part["fault"]), content)
    if verdicts:
        given = pc.index_in(whole(part["position"]), pa.array(list(verdicts), pa.int64()))
        found["kept"] = pc.coalesce(pa.array(list(verdicts.values())).take(given), found["kept"])
    raw = {raw_name(slot): cells[attribute] for slot, attribute in enumerate(definition.attributes)}
    table = pa.table({"position": whole(part["position"])} | found | raw)
    if found["kept"].false_count:
        return table.filter(found["kept"])
    return table


def _conventions(
    reading: Reading, parts: list[pa.Table], definition: SourceDefinition, columns: dict[Attribute, str | None]
) -> dict[str, Convention]:
    """How the columns that give a record's `effective` date and its `confidence` are written."""
    rule = definition.match
    conventions = {"effective": Convention(), "confidence": Convention("point")}

    def traits(term: Term) -> ColumnTraits:
        if term.expression:
            return ColumnTraits()
        return reading.traits(str(columns[term.attributes[0]]))

    to_settle: dict[str, Type] = {}
    if rule.effective:
        dated = traits(rule.effective)
        if dated.epoch:
            conventions["effective"] = Convention(dates.EPOCH, zone=dated.zone, wall_clock=dated.wall_clock)
        elif not rule.effective_format:
            to_settle["effective"] = "date"
    if rule.confidence and not rule.confidence.expression and not traits(rule.confidence).numeric:
        to_settle["confidence"] = "float"

    def over_column(name: str, look: Callable[[pa.Array], T]) -> list[T]:
        return [look(whole(part[name])) for part in parts]

    for name, kind in to_settle.items():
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
    """Read each record's date and confidence. Returns the sound records and the rejects."""
    columns = {name: whole(part[name]) for name in part.column_names}
    done = pa.table(match.finish(definition.match, columns, conventions))
    sound = done.select([*RECORDS.names, *map(raw_name, range(len(definition.attributes)))])
    if done["reason"].null_count == len(done):
        return sound, REJECTS.empty_table()
    return sound.filter(done["reason"].is_null()), done.select(REJECTS.names).filter(done["reason"].is_valid())


def _place_of(reading: Reading, parts: Sequence[pa.Table], text: str, columns: Sequence[str]) -> str:
    """The file, and the first line at which one of these columns holds the text."""
    for part in parts:
        for column in columns:
            positions = part["position"].filter(pc.match_substring(part[column], text))
            if len(positions):
                place = locate(reading.layouts, positions[0].as_py())
                place.pop("sheet", None)
                return f"{reading.name} {in_words(place)}"
    return reading.name


class Keeper:
    """Keeps parts in memory up to a budget, and the rest in files that are mapped back in."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._room = _IN_MEMORY

    def __call__(self, part: pa.Table) -> pa.Table:
        self._room -= part.nbytes
        if self._room >= 0:
            return part
        path = str(self._folder / secrets.token_hex(8))
        with pa.ipc.new_file(path, part.schema) as writer:
            writer.write_table(part)
        return pa.ipc.open_file(pa.memory_map(path)).read_all()
