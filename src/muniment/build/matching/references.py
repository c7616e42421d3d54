"""The step that makes the links of references that are filled by place or address. See `resolve.matched`."""

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.build.matching.claims_met import ClaimsMet
from muniment.build.matching.found import FOUND
from muniment.build.matching.step import always, name_targets
from muniment.model.canonical import version_of
from muniment.model.clock import END_OF_TIME
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.decisions.entities import SplitDecision
from muniment.model.rules import RuleDefinition, Via
from muniment.model.state import Links, Source
from muniment.resolve.attached import linked_rows, with_links
from muniment.resolve.links import on_day, read_links, targets
from muniment.resolve.live import live_rows, stored_rows
from muniment.resolve.matched import REFERENCE_LINKS, digest_sql
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, put_table
from muniment.support.columns import texts, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import Progress


def with_references(view: StoreView, source: Source, done: dict[str, Links], progress: Progress) -> Source:
    """The source with its references' links. Those that were `done` stay, if nothing that they rest on has changed."""
    references = {}
    for rule in source.fills(view.state.fields):
        assert rule.via
        targets_name = _name_claims_met(view.of_kind(rule.via.kind), source.definition.jurisdiction, rule.via)
        step = version_of(rule, targets_name, _name_values(view, source, rule.inputs[0].field))
        earlier = done.get(rule.field)
        if earlier and earlier.step == step and not view.blobs.problem(earlier.address):
            references[rule.field] = earlier
            continue
        progress(f"{source.name}: matching {rule.field} by {rule.via.by}", 0, None)
        links, first_day = find_reference_links(view, source, rule)
        counts = _counts(view, source, rule.inputs[0].field, links)
        references[rule.field] = Links(step, targets_name, put_table(view.blobs, links), *counts, first_day=first_day)
    return replace(source, references=references)


def _name_claims_met(theirs: StoreView, jurisdiction: str, via: Via) -> str:
    """A link holds a token, so all that makes one counts too."""
    if via.to not in theirs.fields:
        return ""
    against = targets(theirs, jurisdiction)
    fields = set(against.closure(via.to))
    read = [
        (source.definition.versions(via.to), table.step, source.capture_of(t).address, source.capture_of(t).occurrence)
        for source in against.sources()
        if fields & source.definition.fields.keys()
        for t, table in enumerate(source.tables)
    ]
    merges = sorted(decision.run for decision in always(theirs).merged.values())
    splits = [decision.run for decision in theirs.decisions.standing_of(SplitDecision)]
    return version_of(name_targets(against, via.to), read, merges, splits)


def _name_values(view: StoreView, source: Source, field: str) -> object:
    tables = [(table.step, table.columns[field].chain) for table in source.tables]
    return tables, source.links and source.links.address, _corrected(view, source, field)


def _corrected(view: StoreView, source: Source, field: str) -> list[tuple[str, str]]:
    """Each entity and value of a correction of the field, even one that has lapsed: it holds for earlier days."""
    items = (item for decision in view.decisions.standing_of(CorrectDecision) for item in decision.corrections)
    wanted = source.definition.jurisdiction, field
    return [(item.entity, item.value) for item in items if (item.jurisdiction, item.field) == wanted]


def find_reference_links(view: StoreView, source: Source, rule: RuleDefinition) -> tuple[pa.Table, str | None]:
    """Match a source's places or addresses afresh.

    Returns a table of REFERENCE_LINKS, and the first day on which there was anything to match against.
    """
    via, here = rule.via, source.definition.jurisdiction
    assert via
    theirs = view.of_kind(via.kind)
    if via.to not in theirs.fields:
        return REFERENCE_LINKS.empty_table(), None
    met, merges = ClaimsMet(theirs, here, via), always(theirs)

    def survivor(row: str) -> str:
        return merges.survivor(here, met.rows["entity"][int(row)].as_py())

    own = _values(view, source, rule.inputs[0].field)
    values = whole(own["value"]).cast(pa.string())
    # Each way loads a slow library that the other does not need.
    if not len(values):
        found = FOUND.empty_table()
    elif via.by == "place":
        from muniment.build.matching.within import within

        found = within(values, met, via.min_overlap or 0, survivor)
    else:
        from muniment.build.matching.by_address import by_address

        found = by_address(values, met.batches(), via, survivor)

    claims = met.rows.select(["entity", "token", "on_a_word"]).take(found["entity"].cast(pa.int64()))
    parts = own.select(["located", "holders"]).take(found["record"]), claims, found.drop_columns(["record", "entity"])
    links = pa.table({name: part[name] for part in parts for name in part.column_names})
    return _in_whole_periods(links), met.first_day


def _values(view: StoreView, source: Source, field: str) -> pa.Table:
    """Each distinct `value` of a field, with its digest as `located`, and the entities that have had it."""
    corrected = _corrected(view, source, field)
    typed = pa.table({"entity": texts(name for name, _ in corrected), "value": texts(text for _, text in corrected)})
    with Database() as db:
        shape = with_links(source, Shape.of(source.definition, field))
        rows = stored_rows(db, view.blobs, source, range(len(source.tables)), shape)
        if source.definition.match.via:
            rows = linked_rows(db, read_links(view.blobs, source), rows)
        stated = f"SELECT coalesce(entity, '') AS entity, {quoted(f'{field}.value')} AS value FROM {rows}"
        return db.table(
            f"""SELECT {digest_sql("value")} AS located, value, list(DISTINCT entity) AS holders
            FROM ({stated} UNION ALL FROM {db.name(typed)}) WHERE value <> '' GROUP BY value ORDER BY located"""
        )


def _in_whole_periods(links: pa.Table) -> pa.Table:
    """In order, and once for each holder. A claim that outlasts a cut in its entity's history keeps one link."""
    alike = "located, holder, entity, token, share, doubt, on_a_word"
    in_order = f"(PARTITION BY {alike} ORDER BY since)"
    with Database() as db:
        each = f"SELECT DISTINCT * FROM (SELECT * EXCLUDE holders, unnest(holders) AS holder FROM {db.name(links)})"
        if links["until"].null_count < len(links):
            breaks = f"SELECT *, since IS DISTINCT FROM lag(until) OVER {in_order} AS break FROM ({each})"
            each = f"""SELECT {alike}, min(since) AS since, arg_max_null(until, since) AS until
                FROM (SELECT *, sum(break::INT) OVER {in_order} AS stretch FROM ({breaks})) GROUP BY {alike}, stretch"""
        found = db.table(f"SELECT {', '.join(REFERENCE_LINKS.names)} FROM ({each}) ORDER BY ALL")
    return found.cast(REFERENCE_LINKS).combine_chunks()


def _counts(view: StoreView, source: Source, field: str, links: pa.Table) -> tuple[int, int, int]:
    """Of the latest records and entities: matched, unmatched, in doubt."""
    latest = on_day(links, END_OF_TIME)
    with Database() as db:
        given = db.name(pa.table({"located": latest["located"], "doubted": pc.is_valid(latest["doubt"])}))
        outcomes = f"SELECT located, bool_and(doubted) AS doubted FROM {given} GROUP BY located"
        rows = live_rows(db, view.blobs, source, Shape.of(source.definition, field), END_OF_TIME)
        [(matched, unmatched, doubted)] = db.rows(
            f"""SELECT count(*) FILTER (NOT doubted), count(*) FILTER (doubted IS NULL), count(*) FILTER (doubted)
            FROM {rows} LEFT JOIN ({outcomes}) ON located = {digest_sql(quoted(f"{field}.value"))}"""
        )
    return matched, unmatched, doubted
