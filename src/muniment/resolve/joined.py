"""Followed and aggregated values, for all entities at once. `resolve.related` finds the same for a few.

Another kind's preferred values are read once for a jurisdiction, in order of id, and each batch looks up its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from itertools import product
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import Aggregate, Followed
from muniment.model.state import Mapping
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders
from muniment.resolve.matched import chosen_links, digests_of
from muniment.resolve.token_sql import token_aggregated
from muniment.resolve.view import StoreView
from muniment.resolve.withheld_columns import are_withheld, without_withheld
from muniment.support.columns import Cells, texts, whole
from muniment.support.engine import compute
from muniment.support.work import in_order

_NO_MEMBERS = sha256().hexdigest()
_MEMBERS_AT_ONCE = 65_536
_COLON, _NOTHING = (pa.scalar(text, pa.large_string()) for text in (":", ""))


class SettledBatch(Protocol):
    """What `settle.Settled` gives."""

    entities: pa.Array

    def values(self, field: str) -> pa.Array: ...
    def tokens(self, field: str, at: pa.Array | None) -> pa.Array: ...
    def rests_on_a_word(self, field: str, at: pa.Array) -> pa.Array: ...


class _Groups(NamedTuple):
    """The members of all entities. An entity is here if a member names it, whether or not it exists."""

    ids: pa.Array
    """Sorted."""
    members: pa.Array
    """The indexes of the entities of their kind that refer to any."""
    owners: pa.Array
    """For each of those, an index into `ids`."""


class _Result(NamedTuple):
    """An aggregate's value for each group, and `needed_of_some` for the members of all."""

    cells: Cells
    needed: dict[str, pa.Array]


class Joins:
    """What one jurisdiction's fields read of other entities. `settle` settles a batch of another kind's rows."""

    def __init__(self, competitors: Competitors, settle: Callable[[Competitors, pa.Table], SettledBatch]) -> None:
        self._competitors, self._settle = competitors, settle
        self._view, self._kept = competitors.view, competitors.joins

    def places(self, item: Followed, references: pa.Array) -> pa.Array:
        """Where the entities that some references name are among their kind's. Null for one that names none."""
        named = survivors(self._view.of_kind(item.kind), self._competitors.jurisdiction, references)
        return places_in(self._column(item.kind, "value", None), named)

    def followed(self, item: Followed, detail: str, places: pa.Array) -> pa.Array:
        """The `value`, `token` or `word` of a followed field, for the entities at these places."""
        return self._column(item.kind, detail, item.field).take(places).cast(_plain(detail))

    def matched(self, field: str, located: pa.Array) -> pa.Table:
        """For each of these places or addresses, the link by which it fills a reference, or a row of nulls."""
        links = self._kept(("links", field), partial(chosen_links, self._view, self._competitors.jurisdiction, field))
        at = places_in(whole(links["located"]), digests_of(located))
        return links.select(["entity", "token", "on_a_word"]).take(at)

    def aggregated(self, mapping: Mapping, entities: pa.Array) -> Cells:
        """An aggregate's value for each of these entities, or why it is in quarantine."""
        assert mapping.rule.over
        at = self._among_groups(mapping.rule.over, entities)
        return Cells(*(column.take(at) for column in self._result(mapping).cells))

    def _result(self, mapping: Mapping) -> _Result:
        over = mapping.rule.over
        assert over

        def of_all() -> _Result:
            from muniment.rules.aggregates import aggregate, needed_of_some

            groups = self._groups(over)
            values = {}
            for item in over.inputs:
                column = self._column(over.kind, "value", item.field).take(groups.members)
                values[item.field] = without_withheld(self._view.blobs, pc.fill_null(column, "").cast(pa.string()))
            result = aggregate(self._view.blobs, mapping, groups.owners, len(groups.ids) + 1, values)
            return _Result(result.cells, needed_of_some(over, result))

        return self._kept(("result", mapping.version), of_all)

    def aggregate_tokens(self, mapping: Mapping, entities: pa.Array, values: pa.Array) -> pa.Array:
        """The token of each of an aggregate's values, and a null for each null."""
        over = mapping.rule.over
        assert over
        needed = self._result(mapping).needed
        # Aggregates that rest on the same fields of every member share their digests.
        name = ("digests", over) if needed else ("digests", over.kind, *over.fields)
        digests = self._kept(name, partial(self._digests, over, needed))
        own = digests.take(self._among_groups(over, entities))
        given = {"entity": entities, "value": values, "members": whole(own["members"]), "digest": whole(own["digest"])}
        token = token_aggregated(mapping, self._competitors.jurisdiction)
        return whole(compute(given, f"SELECT CASE WHEN value IS NOT NULL THEN {token} END FROM given").column(0))

    def members_rest_on_a_word(self, mapping: Mapping, entities: pa.Array) -> pa.Array:
        """For each of these entities, whether a worker or a correction gave a value that its aggregate rests on."""
        over = mapping.rule.over
        assert over

        def owners() -> pa.Array:
            groups, needed, found = self._groups(over), self._result(mapping).needed, []
            for field in over.fields:
                word = self._column(over.kind, "word", field).take(groups.members)
                found.append(groups.owners.filter(pc.and_(word, needed.get(field, True))))
            return pc.unique(pa.concat_arrays(found))

        return pc.is_in(self._among_groups(over, entities), self._kept(("words", over), owners))

    def members_are_withheld(self, over: Aggregate, entities: pa.Array) -> pa.Array:
        """For each of these entities, whether any value that its aggregate reads of a member is withheld."""

        def owners() -> pa.Array:
            groups = self._groups(over)
            columns = (self._column(over.kind, "value", field).take(groups.members) for field in over.fields)
            return pc.unique(pa.concat_arrays([groups.owners.filter(are_withheld(column)) for column in columns]))

        return pc.is_in(self._among_groups(over, entities), self._kept(("withheld", over), owners))

    def _among_groups(self, over: Aggregate, entities: pa.Array) -> pa.Array:
        """One group past the last stands for every entity without members."""
        ids = self._groups(over).ids
        return pc.fill_null(places_in(ids, entities), len(ids))

    def _groups(self, over: Aggregate) -> _Groups:
        def find() -> _Groups:
            references = self._column(over.kind, "value", over.reference)
            members = pc.indices_nonzero(references.is_valid()).cast(pa.int64())
            coded = pc.dictionary_encode(references.drop_null())
            named = survivors(self._view, self._competitors.jurisdiction, coded.dictionary)
            ids = named.unique().sort()
            return _Groups(ids, members, places_in(ids, named).take(coded.indices))

        return self._kept(("groups", over.kind, over.reference), find)

    def _digests(self, over: Aggregate, needed: dict[str, pa.Array]) -> pa.Table:
        """For each group, how many members it has, and the hash of their ids and tokens in order of id."""
        groups = self._groups(over)
        columns = [(self._column(over.kind, "value", None), groups.members)]
        for field in over.fields:
            rows = groups.members
            if field in needed:
                rows = pc.if_else(needed[field], rows, None)
            columns.append((self._column(over.kind, "token", field), rows))
        # The sort is stable, so each group's members stay in order of id.
        members = pc.sort_indices(groups.owners)
        owners = groups.owners.take(members)
        counts = pc.value_counts(owners).field("counts")
        offsets = pa.concat_arrays([pa.array([0], pa.int64()), pc.cumulative_sum(counts)])
        by_group = pa.LargeListArray.from_arrays(offsets, members)
        # A member's line is hundreds of bytes, so those of a whole county are not made at once.
        step = max(1, len(counts) * _MEMBERS_AT_ONCE // max(1, len(members)))
        slices = [by_group.slice(start, step) for start in range(0, len(counts), step)]
        digests = in_order(partial(_hash_members, columns), slices)
        return pa.table(
            {
                "members": pa.concat_arrays([counts, pa.array([0], pa.int64())]),
                "digest": pa.concat_arrays([*digests, texts([_NO_MEMBERS])]),
            }
        )

    def _column(self, kind: str, detail: str, field: str | None) -> pa.Array:
        """A detail of one field for every entity of a kind, in order of id. With no field, the ids."""
        details: tuple[str, ...] = (detail,)
        if self._competitors.expects_tokens and detail != "word":
            details = ("value", "token")
        return self._kept(("columns", kind, details), partial(self._read, kind, details))[detail, field]

    def _read(self, kind: str, details: Sequence[str]) -> dict[tuple[str, str | None], pa.Array]:
        """One pass over a kind serves these details of every field that is read of it."""
        fields = self._fields_read(kind)
        theirs = self._kept(("competitors", kind), partial(self._competitors_of, kind, fields))

        def settle(rows: pa.Table) -> dict[tuple[str, str | None], pa.Array]:
            batch = self._settle(theirs, rows)
            found = {(detail, field): _detail(batch, detail, field) for detail in details for field in fields}
            return {("value", None): _wide(batch.entities)} | {name: _wide(cells) for name, cells in found.items()}

        batches = list(in_order(settle, contenders(theirs)))
        columns = {}
        for detail, field in [("value", None), *product(details, fields)]:
            parts = [batch.pop((detail, field)) for batch in batches]
            columns[detail, field] = whole(
                pa.chunked_array(parts, pa.bool_() if detail == "word" else pa.large_string())
            )
        return columns

    def _competitors_of(self, kind: str, fields: Sequence[str]) -> Competitors:
        theirs = Competitors(self._view.of_kind(kind).about(), self._competitors.jurisdiction, fields)
        theirs.expects_tokens = self._competitors.expects_tokens
        return theirs

    def _fields_read(self, kind: str) -> list[str]:
        fields = []
        for mapping in self._competitors.across.values():
            fields += [item.field for item in mapping.rule.followed if item.kind == kind]
            if mapping.rule.over and mapping.rule.over.kind == kind:
                fields += mapping.rule.over.fields
        return list(dict.fromkeys(fields))


def _detail(batch: SettledBatch, detail: str, field: str) -> pa.Array:
    if detail == "value":
        return batch.values(field)
    if detail == "word":
        return batch.rests_on_a_word(field, pa.arange(0, len(batch.entities)))
    return batch.tokens(field, None)


def _wide(cells: pa.Array) -> pa.Array:
    """A county's tokens may pass the 2 GB that an ordinary column of text can hold."""
    return cells if cells.type == pa.bool_() else cells.cast(pa.large_string())


def _hash_members(columns: Sequence[tuple[pa.Array, pa.Array]], groups: pa.Array) -> pa.Array:
    """For each list of members, the hash of their cells in these columns, encoded as `Membership.line` does.

    Each column comes with every member's row in it, which is null where its cell is not needed.
    """
    members, pieces = groups.flatten(), []
    for column, rows in columns:
        cells = pc.fill_null(column.take(rows.take(members)), "")
        pieces += [pc.binary_length(cells).cast(pa.large_string()), _COLON, cells]
    lines = pc.binary_join_element_wise(*pieces, _NOTHING)
    offsets = pc.subtract(groups.offsets, groups.offsets[0])
    joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, lines), _NOTHING)
    return whole(compute({"lines": joined}, "SELECT sha256(lines) FROM given").column(0)).cast(pa.string())


def _plain(detail: str) -> pa.DataType:
    return pa.bool_() if detail == "word" else pa.string()


def survivors(view: StoreView, jurisdiction: str, ids: pa.Array) -> pa.Array:
    """These ids of a view's kind, once merges are followed."""
    merged = [entity for here, entity in view.decisions.merged if here == jurisdiction]
    if not merged:
        return ids
    into = pa.array([view.decisions.survivor(jurisdiction, entity) for entity in merged], ids.type)
    return pc.coalesce(into.take(pc.index_in(ids, pa.array(merged, ids.type))), ids)


def places_in(ids: pa.Array, wanted: pa.Array) -> pa.Array:
    """Where each wanted id is among some that are sorted, or null. A search needs no hash table made for each batch."""
    if not len(ids):
        return pa.nulls(len(wanted), pa.int64())
    wanted = pc.fill_null(wanted.cast(ids.type), "")
    # In order, each search finds the last one's path in the processor's cache, which is three times as quick.
    order = pc.sort_indices(wanted).cast(pa.int64())
    found = pc.search_sorted(ids, wanted.take(order)).take(pc.inverse_permutation(order))
    at = pc.min_element_wise(found.cast(pa.int64()), len(ids) - 1)
    return pc.if_else(pc.equal(ids.take(at), wanted), at, None)
