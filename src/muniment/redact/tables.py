"""Stored tables and their seals without the erased cells. Each row stays where it is."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.build.merging import copy_again
from muniment.build.sealing import records_to_seal
from muniment.model.captures import ERASED
from muniment.model.erasure import in_part
from muniment.model.seals import KEY, SEAL, Seal, SealHeader, Sealing
from muniment.model.state import Source, Table
from muniment.read.redacted import rows_of
from muniment.store import Store
from muniment.store.seals import Sealable, StoredSeal
from muniment.store.tables import get_table, put_table, raw_name
from muniment.support.columns import texts, whole

LeftOf = Callable[[int], Mapping[int, str]]
"""For the position of a record, the new text of each slot that has changed."""
_HOLDING_KEYS = ("key", "entity", "holder", "earlier")


class TableRedactor:
    """Gathers, in `replaced` and `aligned`, the blobs that take the place of those with erased cells."""

    def __init__(self, store: Store, replaced: dict[str, str]) -> None:
        self._store, self._blobs = store, store.blobs
        self._replaced = replaced
        self.aligned: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
        """By source and capture, as `RedactedCapture.replaced` has them."""
        self.new_keys: dict[str, str] = {}
        """For each key that was a hash of erased cells, the one that its record has without them."""

    def redact(self, source: Source, t: int, rows: Collection[int], left_of: LeftOf, keys: Mapping[int, str]) -> None:
        """Redact the records of a table that are in these rows. `keys` has a new one for some, by position."""
        table = source.tables[t]
        wanted = pa.array(list(rows), pa.int64())
        lost: dict[str, set[int]] = defaultdict(set)
        for number, part in enumerate(table.parts):
            positions = whole(get_table(self._blobs, part.records, ["position"])["position"])
            indexes = pc.indices_nonzero(pc.is_in(rows_of(table.layouts, positions), wanted))
            found = dict(zip(indexes.to_pylist(), positions.take(indexes).to_pylist(), strict=True))
            by_slot: dict[int, dict[int, str]] = defaultdict(dict)
            for index, position in found.items():
                for slot, text in left_of(position).items():
                    by_slot[slot][index] = text
                    lost[str(table.found[slot])].add(position)
            self._redact_part(source, table, number, by_slot)
            rekeyed = {index: keys[position] for index, position in found.items() if position in keys}
            lost[KEY].update(found[index] for index in self._rekey_part(source, table, number, rekeyed))
        records = records_to_seal(self._blobs, source.definition, source.capture_of(t), table)
        for seal in (*filter(None, [table.seal]), *self.late_seals_of(records)):
            self.redact_seal(seal, records, lost)

    def _redact_part(self, source: Source, table: Table, number: int, by_slot: Mapping[int, Mapping[int, str]]) -> None:
        changes: dict[str, dict[str, Mapping[int, str | None]]] = defaultdict(dict)
        for slot, cells in by_slot.items():
            changes[table.parts[number].raw][raw_name(slot)] = cells
        for field, column in table.columns.items():
            if indexes := {index for slot in source.definition.slots(field) for index in by_slot.get(slot, ())}:
                changes[column.values[number]][f"{field}.value"] = dict.fromkeys(indexes, "")
                changes[column.values[number]][f"{field}.reason"] = dict.fromkeys(indexes)
        for address, columns in changes.items():
            self._change(source, table, number, address, columns)

    def _rekey_part(self, source: Source, table: Table, number: int, keys: Mapping[int, str]) -> list[int]:
        """Returns the indexes of the rows whose keys change."""
        if not keys:
            return []
        address = table.parts[number].records
        stored = get_table(self._blobs, address, ["key"])["key"]
        changed = {index: key for index, key in keys.items() if stored[index].as_py() != key}
        for index, key in changed.items():
            self.new_keys.setdefault(stored[index].as_py(), key)
        if changed:
            self._change(source, table, number, address, {"key": changed})
        return list(changed)

    def _change(
        self, source: Source, table: Table, number: int, address: str, cells: Mapping[str, Mapping[int, str | None]]
    ) -> None:
        """Several states of a source may share a blob, and each may take more from it."""
        part, own = table.parts[number], self.aligned[source.name, table.capture]
        name = in_part(part.records, address)
        left = with_cells(get_table(self._blobs, own.get(name, address)), cells)
        own[name] = put_table(self._blobs, left, sparse=address not in (part.records, part.raw))

    def redact_seal(self, seal: Seal, sealable: Sealable, lost: Mapping[str, Collection[int]]) -> None:
        """Destroy the salts of these cells, which are given as positions by column."""
        if seal.secrets in self._replaced or not any(lost.values()):
            return
        if secrets := StoredSeal(self._blobs, seal, sealable).secrets_without(lost):
            self._replaced[seal.secrets] = self._blobs.put(secrets)

    def late_seals_of(self, sealable: Sealable) -> list[Seal]:
        """The seals of these rows that were made when a bundle needed them."""
        alike = (one for one in self._late_seals if one[1].subject == sealable.subject)
        return [seal for seal, header in alike if seal.step == sealable.step(header.columns)]

    @cached_property
    def _late_seals(self) -> list[tuple[Seal, SealHeader]]:
        store, found = self._store, []
        for run in store.ledger.about(SEAL):
            if not store.gone.has_subject(run):
                for seal in self._blobs.get_json(str(run.subject), Sealing).seals:
                    now = replace(seal, secrets=store.gone.replaced.get(seal.secrets, seal.secrets))
                    found.append((now, self._blobs.get_json(seal.address, SealHeader)))
        return found

    def redact_rejects(self, address: str | None, table: Table | None, rows: Collection[int], ids: set[str]) -> None:
        """A reason for quarantine may quote a cell, and a row that is not sound may have any cell for its key."""
        if not address:
            return
        rejects = get_table(self._blobs, self._replaced.get(address, address))
        positions = whole(rejects["position"])
        if table:
            positions = rows_of(table.layouts, positions)
        changes: dict[str, dict[int, str | None]] = defaultdict(dict)
        for index in pc.indices_nonzero(pc.is_in(positions, pa.array(list(rows), pa.int64()))).to_pylist():
            changes["reason"][index] = ERASED
            for name in ("key", "entity"):
                text = rejects[name][index].as_py()
                if text and (text not in ids or text in self.new_keys):
                    changes[name][index] = ""
        self._replace(address, rejects, with_cells(rejects, changes))

    def rekey_lists(self, source: Source) -> None:
        """Give the new keys to the tables that only list keys: those that vanished, are in doubt, or are matched."""
        if not self.new_keys:
            return
        for address in (*(one.address for one in source.every_links), *(table.doubts for table in source.tables)):
            if address:
                rows = get_table(self._blobs, address)
                self._replace(address, rows, self._rekeyed(rows))
        for table in source.tables:
            if table.vanished:
                rows = get_table(self._blobs, table.vanished)
                left = self._rekeyed(rows)
                if not left.equals(rows):  # a record whose name was respelled no longer seems to have been replaced
                    stay = pc.invert(pc.is_in(left["key"], self._keys_of(source, table)))
                    self._replace(table.vanished, rows, left.filter(stay).sort_by("key"))

    def _keys_of(self, source: Source, table: Table) -> pa.Array:
        own = self.aligned.get((source.name, table.capture), {})
        addresses = (own.get(in_part(part.records, part.records), part.records) for part in table.parts)
        return whole(pa.chunked_array([whole(get_table(self._blobs, one)["key"]) for one in addresses], pa.string()))

    def _rekeyed(self, rows: pa.Table) -> pa.Table:
        old, new = texts(self.new_keys), texts(self.new_keys.values())
        for index, name in enumerate(rows.column_names):
            if name in _HOLDING_KEYS:
                rows = rows.set_column(index, name, pc.coalesce(new.take(pc.index_in(rows[name], old)), rows[name]))
        return rows

    def _replace(self, address: str, was: pa.Table, left: pa.Table) -> None:
        if not left.equals(was):
            self._replaced[address] = put_table(self._blobs, left.combine_chunks())

    def merge_again(self, source: Source, redacted: Callable[[Source], Source]) -> None:
        """Make the merged copies of tables that have changed. `redacted` gives what is left of a source so far."""
        left = redacted(source)
        changed = [t for t, table in enumerate(source.tables) if table != left.tables[t]]
        for t, table in enumerate(source.tables):
            merged = table.merged
            if not merged or merged.rows in self._replaced or not any(merged.first <= one <= t for one in changed):
                continue
            again = copy_again(self._blobs, left.first(t + 1), merged)
            pairs = zip(merged.blobs, again.blobs, strict=False)
            self._replaced.update((old, new) for old, new in pairs if old != new)
            left = redacted(source)


def with_cells(table: pa.Table, changes: Mapping[str, Mapping[int, str | None]]) -> pa.Table:
    """A table with other text in some cells, by column and index. A column that it lacks is all null."""
    for name, cells in changes.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        indexes: Sequence[int] = sorted(cells)
        where = pc.is_in(pa.arange(0, len(table)), pa.array(indexes, pa.int64()))
        column = pc.replace_with_mask(whole(table[name]), where, texts(cells[index] for index in indexes))
        table = table.set_column(table.column_names.index(name), name, column)
    return table
