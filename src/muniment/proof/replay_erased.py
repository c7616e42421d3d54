"""What a replay cannot find again once cells are erased, and so leaves out of its comparison. All else is compared."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.state import Source
from muniment.read.redacted import erased_records, erased_rows, rows_of
from muniment.resolve.view import StoreView
from muniment.rules.keys import without_numbers
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, get_table, read_table
from muniment.support.columns import texts, whole


class ErasedRows:
    """The rows of one table's capture that have lost cells.

    Where an erased value was first stated is no longer known. Nor, for records without an id, is which twin is which.
    """

    def __init__(self, blobs: Blobs, source: Source, t: int) -> None:
        self._blobs, self._source, self._t = blobs, source, t
        self._rows = pa.array(erased_rows(blobs, source.capture_of(t)), pa.int64())
        self._has_twins = bool(len(self._rows)) and not source.definition.match.key

    def comparable(self, rows: pa.Table) -> pa.Table:
        """The table's rows, as they are stored or as they replay, without what can no longer be told."""
        if not len(self._rows):
            return rows
        if self._has_twins:  # one that only seems to have changed places with its twin was not stored
            is_stored = pc.is_in(rows["position"], self._stored(self._t))
            rows = rows.filter(pc.or_(is_stored, pc.invert(self._are_erased(rows))))
        erased = self._are_erased(rows)
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        for name in rows.column_names:
            field, _, what = name.rpartition(".")
            if what in ("origin", "context"):
                lost = erased
                if not self._has_twins:
                    lost = pc.and_(erased, pc.fill_null(pc.equal(rows[f"{field}.value"], ""), False))
                columns[name] = pc.if_else(lost, pa.scalar(None, rows[name].type), rows[name])
            elif self._has_twins and name in ("key", "entity"):
                is_key = pc.and_(erased, pc.equal(rows[name], rows["key"]))
                columns[name] = pc.if_else(is_key, without_numbers(rows[name]), rows[name])
        return pa.table(columns)

    def listed(self, address: str | None, column: str) -> pa.Array:
        """The `key` of each record that vanishes with the table, or the `position` of each row in quarantine."""
        found = pa.array([], pa.string() if column == "key" else pa.int64())
        if address:
            found = whole(get_table(self._blobs, address, [column])[column])
        if column == "key" and self._has_twins:
            return found.filter(pc.invert(pc.is_in(without_numbers(found), self._hashes)))
        return found

    def _are_erased(self, rows: pa.Table) -> pa.Array:
        return pc.is_in(rows_of(self._source.tables[self._t].layouts, whole(rows["position"])), self._rows)

    def _stored(self, t: int) -> pa.Array:
        return pa.array(erased_records(self._blobs, self._source.capture_of(t), self._source.tables[t]), pa.int64())

    @cached_property
    def _hashes(self) -> pa.Array:
        """The keys of the erased records of the tables up to this one, without their numbers."""
        source, found = self._source, list[str]()
        for t, table in enumerate(source.tables[: self._t + 1]):
            where = among("position", self._stored(t))
            for rows in read_table(self._blobs, source.definition, table, t, Shape(), where):
                found += rows["key"].to_pylist()
        return without_numbers(texts(found))


def unless_same_links(view: StoreView, stored: pa.Table, again: pa.Table, whose: str) -> str | None:
    """A link to an erased entity may have been made by an address that is gone, so those of its record are left out."""
    if again.equals(stored):
        return None
    erased = texts({entity for one in view.store.gone.erasures for _, _, entity in one.erasure.entities})
    theirs = whole(stored[whose].filter(pc.or_(pc.is_in(stored["entity"], erased), pc.is_in(stored[whose], erased))))
    left = [links.filter(pc.invert(pc.is_in(links[whose], theirs))) for links in (stored, again)]
    return None if left[0].equals(left[1]) else "They do not come out as stored."
