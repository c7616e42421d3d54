"""The columns that say where a row came from: those of its main record, and of any field that came from another."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.withheld import DeliveredRows, PersonalColumns, Rows, WithheldCells, is_from_a_service
from muniment.explain.describe import file_of
from muniment.explain.record_url import link_sql, page_link, service_link
from muniment.model.layout import MAX_SLOTS, MEMBER_SPAN, TABLE_SPAN
from muniment.model.state import SourceDefinition
from muniment.resolve.competitors import Competitors
from muniment.store.tables import raw_name
from muniment.support.columns import NO_TEXT, joined, texts, whole
from muniment.support.engine import compute
from muniment.support.sql import literal, quoted

COLUMNS = {"source_key": "text", "source_url": "text", "fetched_at": "timestamp with time zone", "raw_source": "jsonb"}
OTHERS = "other_sources"


def attributes_of(definition: SourceDefinition, fields: Sequence[str]) -> dict[str, int]:
    """The published attributes that these fields rest on, by name. Where rows have slots, by its name in each."""
    quoted_slots = reversed(definition.quoted(*fields))
    return {name: slot for slot in quoted_slots for name in _names_in_slots(definition, slot).values()}


def _names_in_slots(definition: SourceDefinition, slot: int) -> dict[int | None, str]:
    """An attribute's name in each slot of a row, by the slot's index; or under None, the one that all share."""
    attribute, slots = definition.attributes[slot], definition.match.slots
    if not (slots and slots.varies(attribute)):
        return {None: attribute[0]}
    return {index: names[0] for index, names in enumerate(slots.in_each(attribute)) if names}


def of_slots(definition: SourceDefinition) -> list[str]:
    """The names of the columns that only one slot of a row has."""
    named = (_names_in_slots(definition, slot) for slot in range(len(definition.attributes)))
    return sorted(name for names in named if None not in names for name in names.values())


def _as_jsonb_prints(names: Sequence[str]) -> list[str]:
    """So that a row's text is the same here and in the database, and an unchanged one need not be sent."""
    return sorted(names, key=lambda name: (len(name.encode()), name.encode()))


def _object(members: Mapping[str, str]) -> str:
    """SQL for the text of a JSON object, from SQL for each member's JSON. A member that is null is left out."""
    if not members:
        return "'{}'"
    names = _as_jsonb_prints(list(members))
    pairs = [f"to_json({literal(name)})::VARCHAR || ': ' || {members[name]}" for name in names]
    return f"'{{' || concat_ws(', ', NULL, {', '.join(pairs)}) || '}}'"


def _text(column: str) -> str:
    return f"to_json({column})::VARCHAR"


class Provenance:
    """Makes the provenance columns for batches of one jurisdiction's entities."""

    def __init__(self, competitors: Competitors, fields: Sequence[str], personal: PersonalColumns | None) -> None:
        """The competitors are those of `with_fields_sharing_cells`.

        If `personal` is None, no cell is withheld. That is only for checking a table that Muniment 0.1.0 published.
        """
        self._competitors = competitors
        self._personal = personal
        self._fields = fields
        self._page = cache(self._describe_page)

    def of(
        self,
        delivered: DeliveredRows,
        sourceless: Mapping[str, pa.Array],
        size: int,
    ) -> dict[str, pa.Array]:
        """Return COLUMNS and OTHERS for `size` entities.

        `sourceless` labels the values that no record supplies.
        """
        main = _main(list(delivered.won.values()), size)
        columns = self._records(delivered, main, pa.arange(0, size), self._fields)
        columns[OTHERS] = pa.nulls(size, pa.string())
        entries = {}
        for field in self._fields:
            entry = pa.nulls(size, pa.string())
            if field in delivered.won:
                entry = self._apart_from(main, delivered, field)
            if field in sourceless:
                entry = pc.coalesce(entry, joined('{"source_key": "', sourceless[field], '"}'))
            if entry.null_count < size:
                entries[field] = entry
        if entries:
            listed = _object({field: quoted(field) for field in entries})
            columns[OTHERS] = _one(entries, f"nullif({listed}, '{{}}')")
        return columns

    def _apart_from(self, main: pa.Array, delivered: DeliveredRows, field: str) -> pa.Array:
        """JSON of the record that supplies a field, where that is not the main one. Elsewhere null."""
        nothing = pa.nulls(len(main), pa.string())
        won = delivered.won[field]
        apart = pc.fill_null(pc.not_equal(won, main), False)
        if not apart.true_count:
            return nothing
        record = self._records(delivered, won.filter(apart), pc.indices_nonzero(apart), [field])
        members = {name: _text(name) for name in COLUMNS}
        members["raw_source"] = "raw_source"  # it is JSON already
        return pc.replace_with_mask(nothing, apart, _one(record, _object(members)))

    def collected(self, rows: Rows, field: str, at: pa.Array) -> pa.Array:
        """When the capture that first stated each claim was collected.

        A joined value may rest on any capture of the kinds that it reads, so it gets the time of the last.
        """
        view, here = self._competitors.view, self._competitors.jurisdiction
        if joined_kinds := view.joined(field):
            sources = [source for kind in {view.kind, *joined_kinds} for source in view.of_kind(kind).sources(here)]
            last = max((capture.collected for source in sources for capture in source.captures), default=None)
            return pa.repeat(pa.scalar(last, pa.string()), len(at))
        if field not in self._competitors.stating:
            return pa.nulls(len(at), pa.string())
        times = [
            [source.capture_of(t).collected for t in range(len(source.tables))] for source in self._competitors.sources
        ]
        starts = pa.array([0, *accumulate(map(len, times))]).take(rows["s"].take(at))
        return texts(chain(*times)).take(pc.add(starts, pc.divide(rows[f"{field}.origin"].take(at), TABLE_SPAN)))

    def _records(
        self, delivered: DeliveredRows, at: pa.Array, beside: pa.Array, fields: Sequence[str]
    ) -> dict[str, pa.Array]:
        """COLUMNS for the records `at` these indexes, which may be of several sources, to go `beside` those rows."""
        found = dict.fromkeys(COLUMNS, pa.nulls(len(at), pa.string()))
        sources = delivered.records["s"].take(at)
        for s in pc.unique(sources.drop_null()).to_pylist():
            own = pc.fill_null(pc.equal(sources, s), False)
            cells = self._of_source(s, delivered, at.filter(own), beside.filter(own), fields)
            if not own.false_count:
                return cells
            found = {name: pc.replace_with_mask(found[name], own, cells[name]) for name in COLUMNS}
        return found

    def _of_source(
        self, s: int, delivered: DeliveredRows, at: pa.Array, beside: pa.Array, fields: Sequence[str]
    ) -> dict[str, pa.Array]:
        rows = delivered.records
        source = self._competitors.sources[s]
        definition = source.definition
        stated = [field for field in fields if field in definition.fields]
        attributes = attributes_of(definition, stated)
        slots = {*attributes.values(), *definition.linking}
        given = {name: rows[name].take(at) for name in ("key", "named", *map(raw_name, slots))}
        # The latest of its origins is the first capture that had the record as it is now.
        origins = pc.max_element_wise(*(rows[f"{field}.origin"].take(at) for field in stated))
        pages = pc.dictionary_encode(pc.divide(origins, MEMBER_SPAN))
        described = [self._page(s, page) for page in pages.dictionary.to_pylist()]
        url, fetched = (texts(column).take(pages.indices) for column in zip(*described, strict=True))
        link = _one(given, link_sql(definition)) if definition.link else pa.nulls(len(at), pa.string())
        if not definition.link and is_from_a_service(source):
            cells = pa.table(given).to_pylist()
            tables = pc.divide(origins, TABLE_SPAN).to_pylist()
            link = texts(service_link(source, t, row) for t, row in zip(tables, cells, strict=True))
        if self._personal is not None and not definition.traits.runs_rules:
            url = texts(map(page_link, url.to_pylist(), given["named"].to_pylist()))
        link = pc.coalesce(link, url)
        if self._personal is not None:
            personal = self._personal.get(source.name, ())
            withholding = WithheldCells(self._competitors, source, personal, delivered, at=at, beside=beside)
            link = pc.if_else(withholding.hides_link(), NO_TEXT, link)
            for slot in set(attributes.values()):
                shown = withholding.shows_cell(slot, stated)
                if shown.false_count:
                    given[raw_name(slot)] = pc.if_else(shown, given[raw_name(slot)], NO_TEXT)
        # JSONB cannot hold NUL.
        members = {name: _text(f"replace({quoted(raw_name(slot))}, chr(0), '␀')") for name, slot in attributes.items()}
        if definition.match.slots:
            given["origin"] = origins
            for name, slot in attributes.items():
                indexes = [index for index, own in _names_in_slots(definition, slot).items() if own == name]
                if None not in indexes:
                    members[name] = f"if(origin % {MAX_SLOTS} IN {indexes}, {members[name]}, NULL)"
        return {
            "source_key": pa.repeat(source.name, len(at)),
            "source_url": link,
            "fetched_at": fetched,
            "raw_source": _one(given, _object(members)),
        }

    def _describe_page(self, s: int, page: int) -> tuple[str | None, str]:
        """Its URL, and when it was fetched, written as PostgreSQL would: without trailing zeros."""
        source = self._competitors.sources[s]
        t, position = divmod(page * MEMBER_SPAN, TABLE_SPAN)
        file = file_of(self._competitors.view, source, t, source.locator(t, position + 1))
        url = None
        time = source.capture_of(t).collected
        if file:
            url = file.canonical_url or file.loaded_url
            time = file.fetched or time
        return url, time[:-1].rstrip("0").rstrip(".") + "Z"


def _one(columns: Mapping[str, pa.Array], expression: str) -> pa.Array:
    return whole(compute(dict(columns), f"SELECT {expression} FROM given").column(0))


def _main(won: Sequence[pa.Array], size: int) -> pa.Array:
    """The row that supplies most values; of equals, the one that supplies the earliest field."""
    if not won:
        return pa.nulls(size, pa.int64())
    if pc.all(pc.equal(pc.min_element_wise(*won), pc.max_element_wise(*won)), min_count=0).as_py():
        return pc.min_element_wise(*won)
    rows = np.stack([pc.fill_null(column, -1).to_numpy() for column in won])
    votes = np.stack([(rows == row).sum(axis=0) * (row >= 0) for row in rows])
    best = rows[votes.argmax(axis=0), np.arange(size)]
    return pa.array(best, pa.int64(), mask=best < 0)


def sourceless_label(tokens: pa.Array) -> pa.Array:
    """What stands for the source of a value that no record supplies, going by its token. Null for any other."""
    is_across = pc.match_substring(tokens, "x-")
    is_correction = pc.match_substring_regex(tokens, r"-\d+c-")
    return pc.if_else(is_across, "(across records)", pc.if_else(is_correction, "(correction)", NO_TEXT))
