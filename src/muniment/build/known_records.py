"""Which standing record each row of a later release is, in a source whose records have no id.

Such a record is named by a hash of its identifying cells, as they were written when it was first listed. It keeps that
key while those cells mean the same. So no rule is part of a key, and repairing one renames nothing that it does not
show to be the same record, or another.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.names import Attribute, names_a_row_number
from muniment.model.state import Convention, Source, SourceDefinition
from muniment.resolve.live import latest_rows
from muniment.rules import keys, types
from muniment.rules.convention import AmbiguousError
from muniment.rules.evaluate import Evaluator
from muniment.rules.kinds.base import kinds_in
from muniment.rules.twins import Twin, paired, with_free_numbers
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, among, raw_name
from muniment.support.columns import NO_TEXT, counts_rows, joined, null_if_blank, trimmed, whole, without_zero_fraction
from muniment.support.engine import Database
from muniment.support.work import in_parallel

_NONE = -1
_WHOLE_NUMBER = r"^[$€£]? ?(?:[0-9]+|[0-9]{1,3}(?:,[0-9]{3})+)(?:\.00?)?$"
_DAY = r"^[0-9]{1,4}[-/.](?:[0-9]{1,2}|[A-Za-z]{3})[-/.][0-9]{1,4}(?:$|[ T])"


def identifying_fields(definition: SourceDefinition) -> dict[Attribute, str]:
    """For each identifying column that has one, the field whose value says what its cell means.

    Only a rule that just reads the cell will do. An expression or a lookup may give two different cells one value.
    """
    found: dict[Attribute, str] = {}
    for field, mapping in sorted(definition.fields.items(), key=lambda item: (item[1].rule.type == "text", item[0])):
        rule = mapping.rule
        if rule.kind != "from" or len(rule.attributes) > 1 or rule.spatial or rule.places is not None:
            continue
        if rule.attributes[0] in definition.match.content and not list(kinds_in(rule)):
            found.setdefault(rule.attributes[0], field)
    return found


def with_known_keys(
    blobs: Blobs, earlier: Source, parts: Sequence[pa.Table], conventions: Mapping[str, Convention]
) -> list[pa.Table]:
    """A capture's parts, in which each row that is a standing record of `earlier` has that record's key.

    `conventions` are the capture's own, for its `identifying_fields`.
    """
    if not parts:
        return []
    definition = earlier.definition
    fields = identifying_fields(definition)
    slots = [definition.attributes.index(attribute) for attribute in definition.match.content]
    old = _standing(blobs, earlier, Shape(list(fields.values()), slots, origins=False))
    new = pa.concat_tables(in_parallel(lambda part: _with_values(blobs, definition, part, conventions), parts))

    pairing = _Pairing(blobs, earlier, old, new)
    pairing.pair_by(*_meanings(definition, old, new))
    # The same cells are the same record, even if one release's rule could not read them.
    pairing.pair_by(keys.without_numbers(old["key"]), keys.without_numbers(new["key"]))
    return keys.with_keys(parts, pairing.keys())


def _standing(blobs: Blobs, source: Source, shape: Shape, where: Filter | None = None) -> pa.Table:
    with Database() as db:
        rows = db.table(f"FROM {latest_rows(db, blobs, source, shape, where)}")
    return rows.select(shape.schema.names).cast(shape.schema)


def _with_values(
    blobs: Blobs, definition: SourceDefinition, part: pa.Table, conventions: Mapping[str, Convention]
) -> pa.Table:
    for attribute, field in identifying_fields(definition).items():
        cells = whole(part[raw_name(definition.attributes.index(attribute))])
        values, reasons = Evaluator(blobs, definition.fields[field]).run([cells], len(part), conventions[field])
        part = part.append_column(f"{field}.value", values).append_column(f"{field}.reason", reasons)
    return part


def _meanings(definition: SourceDefinition, old: pa.Table, new: pa.Table) -> tuple[pa.Array, pa.Array]:
    """For each old row and each new one, a text that is equal where the identifying cells mean the same."""
    fields, entity = identifying_fields(definition), definition.match.entity

    def of_both(name: str) -> pa.Array:
        return whole(pa.chunked_array([*old[name].chunks, *new[name].chunks], pa.string()))

    pieces = []
    for attribute in definition.match.content:
        meaning = trimmed(of_both(raw_name(definition.attributes.index(attribute))))
        if field := fields.get(attribute):
            meaning = pc.if_else(of_both(f"{field}.reason").is_null(), of_both(f"{field}.value"), meaning)
        elif not (entity and attribute in entity.attributes):
            meaning = _as_number_or_day(meaning)
        pieces.append(without_zero_fraction(meaning).cast(pa.large_string()))
    together = pc.binary_join_element_wise(*pieces, pa.scalar("\x1f", pa.large_string()))
    return together[: len(old)], together[len(old) :]


def _as_number_or_day(cells: pa.Array) -> pa.Array:
    """One spelling for `$1,500` and `01500`, and one for `1/15/2021` and `2021-01-15`, where no field types them."""
    is_number = pc.match_substring_regex(cells, _WHOLE_NUMBER)
    digits = pc.replace_substring_regex(cells.filter(is_number), r"\..*|[^0-9]", "")
    cells = pc.replace_with_mask(cells, is_number, joined("0", pc.utf8_ltrim(digits, "0")))

    days = pc.fill_null(pc.if_else(pc.match_substring_regex(cells, _DAY), cells, NO_TEXT), "")
    try:
        convention = types.settle(lambda look: [look(days)], "timestamp")
    except AmbiguousError:
        return cells
    return pc.coalesce(null_if_blank(types.parse(days, "timestamp", convention).values), cells)


class _Pairing:
    """Pairs new rows with standing ones. Each is in at most one pair."""

    def __init__(self, blobs: Blobs, earlier: Source, old: pa.Table, new: pa.Table) -> None:
        self._blobs, self._earlier, self._new = blobs, earlier, new
        self._old_keys = whole(old["key"])
        self._partner = np.full(len(new), _NONE)
        """For each new row, the index of its old one."""
        self._is_judged = np.zeros(len(new), bool)
        """It has been compared with its twins. If it is like none of them, it is new."""

    def pair_by(self, old_labels: pa.Array, new_labels: pa.Array) -> None:
        """Of the rows that are still single, pair those that have the same label."""
        new_rows = np.flatnonzero((self._partner == _NONE) & ~self._is_judged)
        if not len(new_rows):
            return
        coded = pc.dictionary_encode(new_labels.take(new_rows))
        new_groups = coded.indices.to_numpy()
        groups = pc.fill_null(pc.index_in(old_labels, coded.dictionary), _NONE).to_numpy().copy()
        groups[self._partner[self._partner != _NONE]] = _NONE
        old_rows = np.flatnonzero(groups != _NONE)
        old_groups = groups[old_rows]

        olds, news = (np.bincount(side, minlength=len(coded.dictionary)) for side in (old_groups, new_groups))
        has_twins = (olds > 0) & (olds + news > 2)
        only_old = np.full(len(olds), _NONE)
        only_old[old_groups] = old_rows
        self._partner[new_rows] = np.where(has_twins[new_groups], _NONE, only_old[new_groups])
        if has_twins.any():
            is_old_twin, is_new_twin = has_twins[old_groups], has_twins[new_groups]
            self._is_judged[new_rows[is_new_twin]] = True
            standing = self._twins(
                self._old_cells(old_rows[is_old_twin]), old_rows[is_old_twin], old_groups[is_old_twin]
            )
            listed = self._twins(self._new.take(new_rows[is_new_twin]), new_rows[is_new_twin], new_groups[is_new_twin])
            for group, twins in listed.items():
                for old, new in paired(standing[group], twins):
                    self._partner[new.row] = old.row

    def keys(self) -> pa.Array:
        """The key of each new row: its partner's, or else one that no standing record has."""
        is_single = pa.array(self._partner == _NONE)
        known = self._old_keys.take(pa.array(self._partner, mask=self._partner == _NONE))
        own = whole(self._new["key"]).filter(is_single)
        return pc.replace_with_mask(known, is_single, with_free_numbers(own, self._old_keys))

    @cached_property
    def _row_numbers(self) -> set[int]:
        """The attributes that say only where a row stands. After a shift, a twin would look like its neighbour."""
        attributes = enumerate(self._earlier.definition.attributes)
        return {
            slot for slot, names in attributes if names_a_row_number(names[0]) or counts_rows(self._new[raw_name(slot)])
        }

    def _old_cells(self, rows: np.ndarray) -> pa.Table:
        """All the cells of these old rows, in their order. Of the others, only what identifies them was read."""
        wanted = self._old_keys.take(rows)
        shape = Shape(slots=range(len(self._earlier.definition.attributes)))
        found = _standing(self._blobs, self._earlier, shape, among("key", wanted))
        return found.take(pc.index_in(wanted, whole(found["key"])))

    def _twins(self, table: pa.Table, rows: np.ndarray, groups: np.ndarray) -> dict[int, list[Twin]]:
        """By group. `rows` and `groups` have an item for each row of the table."""
        definition = self._earlier.definition
        spelling, others = [], ["effective", "confidence"]
        for slot, attribute in enumerate(definition.attributes):
            if attribute in definition.match.content:
                spelling.append(raw_name(slot))
            elif slot not in self._row_numbers:
                others.append(raw_name(slot))
        if definition.match.entity:
            others.append("entity")

        def cells(names: list[str]) -> list[tuple[str, ...]]:
            columns = (trimmed(whole(pc.fill_null(table[name], ""))).to_pylist() for name in names)
            return list(zip(*columns, strict=True))

        found = defaultdict(list)
        twins = map(Twin, rows.tolist(), table["key"].to_pylist(), cells(spelling), cells(others))
        for group, twin in zip(groups.tolist(), twins, strict=True):
            found[group].append(twin)
        return found
