"""The step that matches a source's records to entities by place or address. It follows every source's tables."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.columns import texts, whole
from muniment.engine import Database
from muniment.model.canonical import version_of
from muniment.model.clock import START_OF_TIME
from muniment.model.layout import TABLE_SPAN
from muniment.model.rules import MATCHED, Via
from muniment.model.state import Links, Source
from muniment.resolve.decisions import Decisions
from muniment.resolve.links import LINKS, targets
from muniment.resolve.live import live_rows, stored_rows
from muniment.resolve.moment import Moment
from muniment.resolve.preferred import preferred_batches
from muniment.sql import quoted
from muniment.store.tables import Shape, put_table
from muniment.work import Progress


class _Link(NamedTuple):
    record: int
    entity: str
    share: str | None = None
    sure: bool = True


_SHAPES = 16_384
"""How many entities' shapes are in memory at once."""
_VALUE, _ORIGIN = quoted(f"{MATCHED}.value"), quoted(f"{MATCHED}.origin")


def linked(moment: Moment, source: Source, done: Links | None, progress: Progress) -> Source:
    via = source.definition.match.via
    if not via or source.withdrawn or via.to not in moment.fields:
        return replace(source, links=done)
    against = targets(moment, source.definition.jurisdiction)
    named = version_of(_name_targets(against, via.to), sorted(d.run for d in _always(moment).merged.values()))
    step = version_of(via, named, [table.columns[MATCHED].chain for table in source.tables])
    if done and done.step == step and not moment.blobs.problem(done.address):
        return replace(source, links=done)
    progress(f"{source.name}: matching by {via.by}", 0, None)
    links = find_links(moment, source, via)
    return replace(source, links=Links(step, named, put_table(moment.blobs, links), *_counts(moment, source, links)))


def _name_targets(against: Moment, field: str) -> str:
    fields = against.closure(field)
    claims = [
        (
            source.name,
            source.definition.matching,
            [(source.capture_of(t).date, table.columns[name].chain) for t, table in enumerate(source.tables)],
        )
        for source in against.sources()
        for name in fields
        if name in source.definition.fields
    ]
    decisions = against.decisions
    bearing = [
        d.run for d in decisions.standing if d.jurisdiction or any(item.field in fields for item in d.corrections)
    ]
    lapsed = sorted(place for place, review in decisions.reviews.items() if review.lapsed and place[0] in bearing)
    return version_of(claims, [repr(against.fields[name]) for name in fields], bearing, lapsed)


def _always(moment: Moment) -> Decisions:
    """Those that hold on every date."""
    return moment.on(START_OF_TIME).decisions


def find_links(moment: Moment, source: Source, via: Via) -> pa.Table:
    here = source.definition.jurisdiction
    against, always = targets(moment, here), _always(moment)
    with Database() as db:
        rows = stored_rows(db, against.blobs, source, range(len(source.tables)), Shape.of(source.definition, MATCHED))
        first = f"{_VALUE} <> '' AND {_ORIGIN} = t * {TABLE_SPAN} + position"
        records = db.table(f"SELECT {_ORIGIN} AS origin, key, {_VALUE} AS value FROM {rows} WHERE {first} ORDER BY 1")
    batches = (
        (whole(batch["entity"]), pc.fill_null(whole(batch[f"{via.to}.value"]), ""))
        for batch in preferred_batches(against, [via.to], tokens=False)
    )
    values = whole(records["value"])
    found = (
        list(_by_place(values, batches, via) if via.by == "place" else _by_address(values, batches)) if records else []
    )
    # A point or an address is of one entity. If several could be meant, a person must say which.
    meant: dict[int, set[str]] = {}
    for link in (link for link in found if link.share is None):
        meant.setdefault(link.record, set()).add(always.survivor(here, link.entity))
    own = records.drop_columns("value").take(pa.array([link.record for link in found], pa.int64()))
    columns = [
        texts(link.entity for link in found),
        texts(link.share for link in found),
        pa.array([not link.sure or len(meant.get(link.record, ())) > 1 for link in found], pa.bool_()),
    ]
    table = pa.table([own["origin"], own["key"], *columns], schema=LINKS)
    return table.sort_by([("entity", "ascending"), ("origin", "ascending")]).combine_chunks()


def _by_place(shapes: pa.Array, batches: Iterable[tuple[pa.Array, pa.Array]], via: Via) -> Iterator[_Link]:
    from muniment.rules.overlay import Overlay

    overlay = Overlay(shapes, via.min_overlap or 0)
    pieces = ((i[n : n + _SHAPES], v[n : n + _SHAPES]) for i, v in batches for n in range(0, len(i), _SHAPES))
    for ids, values in pieces:
        records, entities, shares = overlay.meet(values)
        written = (None if share is None else f"{share:g}" for share in shares)
        yield from map(_Link, records, ids.take(pa.array(entities, pa.int64())).to_pylist(), written)


def _by_address(written: pa.Array, batches: Iterable[tuple[pa.Array, pa.Array]]) -> Iterator[_Link]:
    from muniment.rules.addresses import Address, Sieve, candidates, normalise

    addresses = list(map(normalise, written.to_pylist()))
    known: dict[str, list[tuple[Address, str]]] = {address.street: [] for address in addresses if address}
    sieve = Sieve(written.to_pylist(), addresses)
    for ids, values in batches:
        for entity, text in zip(ids.to_pylist(), values.to_pylist(), strict=True):
            address = normalise(text) if sieve.passes(text) else None
            if address and address.street in known:
                known[address.street].append((address, entity))
    for index, address in enumerate(addresses):
        for entity, sure in candidates(address, known[address.street]) if address else ():
            yield _Link(index, entity, None, sure)


def _counts(moment: Moment, source: Source, links: pa.Table) -> tuple[int, int, int]:
    """Of the records that stand: matched, unmatched, ambiguous."""
    with Database() as db:
        outcomes = f"SELECT origin, bool_or(ambiguous) AS ambiguous FROM {db.name(links)} GROUP BY origin"
        [(matched, unmatched, ambiguous)] = db.rows(
            f"""SELECT count(*) FILTER (NOT ambiguous), count(*) FILTER (ambiguous IS NULL), count(*) FILTER (ambiguous)
            FROM {live_rows(db, moment.blobs, source, Shape([MATCHED]))} LEFT JOIN ({outcomes}) ON origin = {_ORIGIN}"""
        )
    return matched, unmatched, ambiguous
