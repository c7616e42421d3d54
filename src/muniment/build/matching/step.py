"""The step that matches a source's records to entities by place or address. It follows every source's tables."""

from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from muniment.build.matching.found import FOUND
from muniment.build.matching.targets import TargetHistory
from muniment.model.canonical import version_of
from muniment.model.clock import END_OF_TIME, START_OF_TIME
from muniment.model.decisions.base import RecordDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.rules import MATCHED, Via
from muniment.model.state import Links, Source
from muniment.resolve.decisions import Decisions
from muniment.resolve.links import LINKS, on_day, targets
from muniment.resolve.live import live_rows, stored_rows
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, put_table
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import Progress

_VALUE, _ORIGIN = quoted(f"{MATCHED}.value"), quoted(f"{MATCHED}.origin")


def linked(view: StoreView, source: Source, done: Links | None, progress: Progress) -> Source:
    """The source with its links, which are those that were `done` if nothing that they rest on has changed."""
    via = source.definition.match.via
    if not via or source.withdrawn or via.to not in view.fields:
        return replace(source, links=done)
    against = targets(view, source.definition.jurisdiction)
    merges = sorted(decision.run for decision in always(view).merged.values())
    targets_name = version_of(name_targets(against, via.to), merges)
    step = version_of(via, targets_name, _name_records(view, source, via))
    if done and done.step == step and not view.blobs.problem(done.address):
        return replace(source, links=done)
    progress(f"{source.name}: matching by {via.by}", 0, None)
    links, first_day = find_links(view, source, via)
    matched, unmatched, ambiguous = _counts(view, source, links)
    stored = Links(
        step=step,
        targets=targets_name,
        address=put_table(view.blobs, links),
        matched=matched,
        unmatched=unmatched,
        ambiguous=ambiguous,
        first_day=first_day,
        has_shares=via.matching > 1 and links["share"].null_count < len(links),
    )
    return replace(source, links=stored)


def _name_records(view: StoreView, source: Source, via: Via) -> object:
    """Which polygons add their shares depends on all that they say, on when they stand, and on any `unmatch`."""
    if via.by == "address":
        return [table.columns[MATCHED].chain for table in source.tables]
    tables = [
        (source.capture_of(t).date, sorted(column.chain for column in table.columns.values()))
        for t, table in enumerate(source.tables)
    ]
    decisions = view.decisions
    own = [d.run for d in decisions.standing_of(RecordDecision) if d.source == source.name]
    return tables, own, [_outcome(decisions, (run, 0)) for run in own]


def name_targets(against: StoreView, field: str) -> str:
    """A hash of all that could change an entity's preferred value of the field, on any day."""
    fields = against.closure(field)
    claims = []
    for source in against.sources():
        definition = source.definition
        own = [name for name in fields if name in definition.fields]
        if own and source.repeats_keys:  # any of its fields may decide which row of a key leads
            own = definition.stated
        for name in own:
            tables = [
                (source.capture_of(t).date, source.capture_of(t).published, table.columns[name].chain)
                for t, table in enumerate(source.tables)
            ]
            claims.append((source.name, definition.matching, definition.competing, tables))
    decisions = against.decisions
    bearing = [decision.run for decision in decisions.standing if decision.bears_on(fields)]
    reviewed = [(place, _outcome(decisions, place)) for place in sorted(decisions.reviews) if place[0] in bearing]
    return version_of(claims, [repr(against.fields[name]) for name in fields], bearing, reviewed)


def _outcome(decisions: Decisions, place: tuple[int, int]) -> object:
    review = decisions.reviews.get(place)
    if review is None:
        return None
    return review.since, review.date, review.said


def always(view: StoreView) -> Decisions:
    """Those that hold on every date."""
    return view.on(START_OF_TIME).decisions


def find_links(view: StoreView, source: Source, via: Via) -> tuple[pa.Table, str | None]:
    """Match a source's records afresh.

    Returns a table of LINKS, and the first day on which there was anything to match against.
    """
    here = source.definition.jurisdiction
    with Database() as db:
        rows = stored_rows(db, view.blobs, source, range(len(source.tables)), Shape.of(source.definition, MATCHED))
        first = f"{_VALUE} <> '' AND {_ORIGIN} = t * {TABLE_SPAN} + position"
        records = db.table(f"SELECT {_ORIGIN} AS origin, key, {_VALUE} AS value FROM {rows} WHERE {first} ORDER BY 1")
    history = TargetHistory(targets(view, here), here, via.to, dated=via.matching > 1)
    survivor = partial(always(view).survivor, here)
    # Each way loads a slow library that the other does not need.
    if not len(records):
        found = FOUND.empty_table()
    elif via.by == "place":
        from muniment.build.matching.by_place import by_place

        found = by_place(view, source, records, history.batches(), survivor)
    else:
        from muniment.build.matching.by_address import by_address

        found = by_address(records["value"], history.batches(), via, survivor)
    own = records.select(["origin", "key"]).take(found["record"])
    return _in_whole_periods(pa.table([*own.columns, *found.columns[1:]], schema=LINKS)), history.first_day


def _in_whole_periods(links: pa.Table) -> pa.Table:
    """In order. An entity that was redrawn, and meets a record as it did before, keeps one link to it."""
    any_ends = links["until"].null_count < len(links)
    if any_ends:
        alike = "origin, key, entity, share, own_share, doubt"
        in_order = f"(PARTITION BY {alike} ORDER BY since)"
        with Database() as db:
            breaks = f"SELECT *, since IS DISTINCT FROM lag(until) OVER {in_order} AS break FROM {db.name(links)}"
            links = db.table(
                f"""SELECT {alike}, min(since) AS since, arg_max_null(until, since) AS until
                FROM (SELECT *, sum(break::INT) OVER {in_order} AS stretch FROM ({breaks})) GROUP BY {alike}, stretch"""
            ).cast(LINKS)
    return links.sort_by([(name, "ascending") for name in ("entity", "origin", "since")]).combine_chunks()


def _counts(view: StoreView, source: Source, links: pa.Table) -> tuple[int, int, int]:
    """Of the latest records and entities: matched, unmatched, in doubt."""
    with Database() as db:
        latest = db.name(on_day(links, END_OF_TIME))
        outcomes = f"SELECT origin, bool_or(doubt IS NOT NULL) AS doubted FROM {latest} GROUP BY origin"
        rows = live_rows(db, view.blobs, source, Shape([MATCHED]), END_OF_TIME)
        [(matched, unmatched, doubted)] = db.rows(
            f"""SELECT count(*) FILTER (NOT doubted), count(*) FILTER (doubted IS NULL), count(*) FILTER (doubted)
            FROM {rows} LEFT JOIN ({outcomes}) ON origin = {_ORIGIN}"""
        )
    return matched, unmatched, doubted
