"""Which standing record each row of a later release is, in a source whose records have no id.

Such a record is named by a hash of its identifying cells, as they were written when it was first listed. It keeps that
key while those cells mean the same, and when its publisher plainly amends one. So no rule is part of a key, and
repairing one renames nothing that it does not show to be the same record, or another.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.amended import Resemblance, SaleRows, resemblances, subject_of
from muniment.build.meanings import cells_of, identifying_fields, meanings, with_values
from muniment.build.sale_days import days_of
from muniment.build.unlisted import sides_covered
from muniment.model.names import Attribute, names_a_row_number
from muniment.model.state import Convention, Source, SourceDefinition
from muniment.resolve.live import latest_rows
from muniment.rules import keys
from muniment.rules.twins import Twin, deed_columns, likeness, paired, with_free_numbers
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, among, raw_name
from muniment.support.columns import counts_rows, null_if_blank, trimmed, whole, without_zero_fraction
from muniment.support.engine import Database
from muniment.support.work import in_parallel

_NONE = -1


class KnownKeys(NamedTuple):
    """A capture's parts, in which each row that is a standing record has that record's key."""

    parts: list[pa.Table]
    doubts: pa.Table | None = None
    """See `Table.doubts`."""


def with_known_keys(
    blobs: Blobs, earlier: Source, parts: Sequence[pa.Table], conventions: Mapping[str, Convention]
) -> KnownKeys:
    """Find a capture's rows among the records of `earlier`. `conventions` are its own, for its `identifying_fields`."""
    if not parts:
        return KnownKeys([])
    definition = earlier.definition
    fields = list(dict.fromkeys(identifying_fields(definition).values()))
    deeds = deed_columns(definition)
    slots = [definition.attributes.index(attribute) for attribute in (*definition.match.content, *deeds)]
    old = _standing(blobs, earlier, Shape(fields, slots, origins=False))
    new = pa.concat_tables(in_parallel(lambda part: with_values(blobs, definition, part, conventions), parts))
    old_meanings, new_meanings = meanings(definition, old, new), meanings(definition, new, old)

    pairing = _Pairing(blobs, earlier, old, new)
    pairing.pair_by(_together(old_meanings.values()), _together(new_meanings.values()))
    # The same cells are the same record, even if one release's rule could not read them.
    pairing.pair_by(_as_written(definition, old), _as_written(definition, new))
    if not subject_of(definition):
        return KnownKeys(keys.with_keys(parts, pairing.keys()))

    old_days, new_days = days_of(definition, (old, new), (old_meanings, new_meanings))
    unlisted, unknown = pairing.singles()
    alike, displaced = resemblances(
        definition, SaleRows(old_meanings, old_days, unlisted), SaleRows(new_meanings, new_days, unknown)
    )
    of_other_deeds = pairing.differing_in(deeds)
    pairing.pair_amended([pair for pair in alike if pair.is_sure])
    if deeds:
        subject = subject_of(definition)
        for alike_in in (subject, [attribute for attribute in old_meanings if attribute not in subject]):
            alike += pairing.of_one_deed(deeds, [(old_meanings[one], new_meanings[one]) for one in alike_in])
    unlisted, _ = pairing.singles()
    dropped: set[int] = set()
    if unlisted.true_count or of_other_deeds:
        sides = sides_covered(whole(old["t"]), old_days, pc.invert(unlisted), new_days).to_numpy()
        # A release that lists the other sales of those days has only the one deed. A file of changes may add a second.
        alike += pairing.parted([pair for pair in of_other_deeds if not sides[pair.old]])
        if not definition.match.slots:  # a roll loses a sale with its parcel
            dropped = set(np.flatnonzero((sides == 2) & np.asarray(unlisted)).tolist()) - set(displaced)
    new_keys = pairing.keys()
    return KnownKeys(keys.with_keys(parts, new_keys), pairing.doubts(alike, dropped, new_keys))


def _standing(blobs: Blobs, source: Source, shape: Shape, where: Filter | None = None) -> pa.Table:
    with Database() as db:
        rows = db.table(f"FROM {latest_rows(db, blobs, source, shape, where)}")
    return rows.select(shape.schema.names).cast(shape.schema)


def _as_written(definition: SourceDefinition, rows: pa.Table) -> pa.Array:
    return _together(without_zero_fraction(cells_of(definition, rows, one)) for one in definition.match.content)


def _together(columns: Iterable[pa.Array]) -> pa.Array:
    pieces = [column.cast(pa.large_string()) for column in columns]
    return pc.binary_join_element_wise(*pieces, pa.scalar("\x1f", pa.large_string()))


def _as_number(cells: pa.Array) -> pa.Array:
    """A deed's number without its punctuation and the zeros that fill it. Null if nothing is left."""
    bare = pc.replace_substring_regex(pc.utf8_upper(without_zero_fraction(cells)), r"(?:^|[^\pL\pN]+)0*", "")
    return null_if_blank(bare)


class _Pairing:
    """Pairs new rows with standing ones. Each is in at most one pair."""

    def __init__(self, blobs: Blobs, earlier: Source, old: pa.Table, new: pa.Table) -> None:
        self._blobs, self._earlier, self._old, self._new = blobs, earlier, old, new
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

    def singles(self) -> tuple[pa.Array, pa.Array]:
        """For each old row, and for each new one, whether it has no partner."""
        unlisted = np.ones(len(self._old_keys), bool)
        unlisted[self._partner[self._partner != _NONE]] = False
        return pa.array(unlisted), pa.array(self._partner == _NONE)

    def differing_in(self, numbers: Sequence[Attribute]) -> list[Resemblance]:
        """The pairs that both have a number in one of these columns, and not the same."""
        new_rows = np.flatnonzero(self._partner != _NONE)
        old_rows = self._partner[new_rows]
        differs = np.zeros(len(new_rows), bool)
        for attribute in numbers:
            was, now = (
                _as_number(cells_of(self._earlier.definition, table, attribute).take(rows))
                for table, rows in ((self._old, old_rows), (self._new, new_rows))
            )
            differs |= np.asarray(pc.fill_null(pc.not_equal(was, now), False))
        pairs = zip(old_rows[differs].tolist(), new_rows[differs].tolist(), strict=True)
        return [Resemblance(old, new, is_sure=False, strength=0) for old, new in pairs]

    def of_one_deed(
        self, numbers: Sequence[Attribute], alike: Sequence[tuple[pa.Array, pa.Array]]
    ) -> list[Resemblance]:
        """The single rows that have the same numbers, and agree in each of `alike`: an old column and a new one."""
        sides = []
        for side, (table, is_single) in enumerate(zip((self._old, self._new), self.singles(), strict=True)):
            rows = pc.indices_nonzero(is_single)
            deed = [_as_number(cells_of(self._earlier.definition, table, one).take(rows)) for one in numbers]
            label = _together([*deed, *(columns[side].take(rows) for columns in alike)])  # null if a number is lacking
            sides.append(pa.table({"label": label, f"row{side}": rows}).drop_null())
        pairs = sides[0].join(sides[1], "label", join_type="inner")
        found = zip(pairs["row0"].to_pylist(), pairs["row1"].to_pylist(), strict=True)
        return [Resemblance(old, new, is_sure=False, strength=0) for old, new in found]

    def parted(self, pairs: list[Resemblance]) -> list[Resemblance]:
        """Undo these pairs, and return them."""
        self._partner[[pair.new for pair in pairs]] = _NONE
        return pairs

    def pair_amended(self, pairs: Sequence[Resemblance]) -> None:
        """Take these pairs. Where several want one row, their other cells decide, and then their keys."""
        olds, news = Counter(pair.old for pair in pairs), Counter(pair.new for pair in pairs)
        contested = []
        for pair in pairs:
            if olds[pair.old] == news[pair.new] == 1:
                self._partner[pair.new] = pair.old
            else:
                contested.append(pair)
        if not contested:
            return
        old_rows, new_rows = np.unique([one.old for one in contested]), np.unique([one.new for one in contested])
        standing = self._twins(self._old_cells(old_rows), old_rows, old_rows)
        listed = self._twins(self._new.take(new_rows), new_rows, new_rows)

        def best_first(pair: Resemblance) -> tuple[int, int, str, str]:
            [old], [new] = standing[pair.old], listed[pair.new]
            return -pair.strength, -likeness((old, new)), old.key, new.key

        taken = set()
        for pair in sorted(contested, key=best_first):
            if pair.old not in taken and self._partner[pair.new] == _NONE:
                taken.add(pair.old)
                self._partner[pair.new] = pair.old

    def doubts(self, pairs: Sequence[Resemblance], dropped: set[int], new_keys: pa.Array) -> pa.Table | None:
        """The keys of those of the pairs whose rows are both still single, and of the other `dropped` old rows."""
        unlisted, unknown = (np.asarray(side) for side in self.singles())
        pairs = list({pair[:2]: pair for pair in pairs if unlisted[pair.old] and unknown[pair.new]}.values())
        alone = sorted(dropped - {pair.old for pair in pairs})
        old_rows = pa.array([*(pair.old for pair in pairs), *alone], pa.int64())
        new_rows = pa.array([*(pair.new for pair in pairs), *(None for _ in alone)], pa.int64())
        found = pa.table({"key": new_keys.take(new_rows), "earlier": self._old_keys.take(old_rows)})
        return found.sort_by([("key", "ascending"), ("earlier", "ascending")]) if len(found) else None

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
