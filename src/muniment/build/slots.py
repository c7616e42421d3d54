"""A row with several slots, such as PRICE_1 and PRICE_2, gives a record for each slot that is filled."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import reduce

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import MAX_SLOTS, MEMBER_SPAN
from muniment.model.names import Attribute, find_column
from muniment.model.rules import Slots
from muniment.read.reading import Reading
from muniment.rules.nulls import says_nothing
from muniment.support.columns import blanks
from muniment.support.errors import MunimentError, UnreadableError, suggest

_MAX_ROWS = MEMBER_SPAN // MAX_SLOTS


class SlotColumns:
    """Which of one capture's columns give each slot its own attributes."""

    def __init__(self, slots: Slots, reading: Reading, wanted: Sequence[Attribute]) -> None:
        self._slots = slots
        self._reading = reading
        self.names: dict[Attribute, str | None] = {}
        """For each attribute that differs by slot, its name with the placeholder. None if no slot has it."""
        self._each: list[dict[Attribute, str]] = [{} for _ in slots.fillings]
        for attribute in filter(slots.varies, wanted):
            self.names[attribute] = next((name for name in attribute if any(self._columns_for((name,)))), None)
            for columns, column in zip(self._each, self._columns_for(attribute), strict=True):
                if column:
                    columns[attribute] = column

    def _columns_for(self, attribute: Attribute) -> list[str | None]:
        header = self._reading.columns
        try:
            indexes = [find_column(names, header) for names in self._slots.in_each(attribute)]
        except MunimentError as error:
            raise error.at(self._reading.name) from None
        return [None if index is None else header[index] for index in indexes]

    @property
    def published(self) -> list[str]:
        """The columns of every slot, by the file's own names."""
        return [column for columns in self._each for column in columns.values()]

    def require(self, attributes: Sequence[Attribute]) -> None:
        """Raise UnreadableError if a slot lacks one of these. A capture may lack a whole slot, as older ones do."""
        for attribute in filter(self._slots.varies, attributes):
            for number, columns in enumerate(self._each):
                if columns and attribute not in columns:
                    name, *_ = self._slots.in_each(attribute)[number] or attribute
                    advice = suggest(name, [one for one in self._reading.columns if one not in self.published])
                    raise UnreadableError(
                        f'{self._reading.name} has no column "{name}" for slot {number + 1}.',
                        f"{advice} Every slot needs the columns that identify, date or filter its records.",
                    )

    def noted_in_layouts(self) -> Reading:
        """The reading, with layouts that say which columns each slot was read from."""
        slots = tuple(
            tuple({str(self.names[attribute]): column for attribute, column in columns.items()}.items())
            for columns in self._each
        )
        sheets = [
            dataclasses.replace(sheet, layout=msgspec.structs.replace(sheet.layout, slots=slots))
            for sheet in self._reading.sheets
        ]
        return dataclasses.replace(self._reading, sheets=sheets)

    def spread(self, rows: pa.Table, cells: Mapping[str, pa.Array], wanted: Sequence[Attribute]) -> pa.Table:
        """A record for each filled slot of some rows, in order of position.

        `rows` has `position`, `fault`, and under its index in `wanted` each attribute that the slots share.
        """
        start = pc.multiply(pc.divide(rows["position"], MEMBER_SPAN), MEMBER_SPAN)
        lines = pc.subtract(rows["position"], start)
        if len(rows) and pc.max(lines).as_py() >= _MAX_ROWS:
            problem = f"{self._reading.name} has more than the limit of {_MAX_ROWS:,} rows for a source with `slots`."
            raise UnreadableError(problem, "Split it into a folder of files.")
        first = pc.add(start, pc.multiply(lines, MAX_SLOTS))

        records = []
        for number, columns in enumerate(self._each):
            slot = {name: rows[name] for name in rows.column_names} | {"position": pc.add(first, number)}
            for attribute in self.names:
                column = columns.get(attribute)
                slot[str(wanted.index(attribute))] = cells[column] if column else blanks(len(rows))
            # A row that is not sound goes to quarantine once, whatever its slots seem to hold.
            kept = pc.if_else(rows["fault"].is_valid(), number == 0, self._is_filled(columns, cells, len(rows)))
            records.append(pa.table(slot).filter(kept))
        return pa.concat_tables(records).sort_by("position")

    def _is_filled(self, columns: Mapping[Attribute, str], cells: Mapping[str, pa.Array], rows: int) -> pa.Array:
        """Whether any of a slot's own columns holds something that no rule takes for a null."""
        if not self._slots.own:
            return pa.repeat(True, rows)
        marks: dict[str, list[pa.Array]] = {}
        for own in self._slots.own:
            if column := columns.get(own.attribute):
                marks.setdefault(column, []).append(says_nothing(cells[column], own.type, own.null))
        empty_columns = [reduce(pc.or_, found) for found in marks.values()]
        return pc.invert(reduce(pc.and_, empty_columns, pa.repeat(True, rows)))
