"""Following delivered values to their evidence.

A value has a path if its token names a claim of that field, with that value, about that entity, and the claim replays
from the stored bytes. `follow` reads the table `drawn` and makes `cells`, which adds `source` and `problem`.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, islice

import pyarrow as pa

from muniment.audit.joins import declared_through_joins, replay_joined, unproven_joins
from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.entities import MergeDecision
from muniment.model.rules import NUMERIC
from muniment.model.state import Source
from muniment.proof.findings import Trust
from muniment.proof.replay_claims import replay_claims
from muniment.proof.replay_tables import TableReplay
from muniment.resolve.bulk_find import likely_views
from muniment.resolve.claim_sql import listed, union
from muniment.resolve.ever import claims_ever
from muniment.resolve.live import stored_rows
from muniment.resolve.locators import claims_named
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.token_sql import token_of, with_input_tokens
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among
from muniment.support.engine import Database
from muniment.support.errors import NotFoundError
from muniment.support.sql import literal, literals, quoted

CORRECTIONS, ACROSS, DECLARED = "(corrections)", "(across records)", "(across declared values)"
UNCHECKED, NO_CLAIM = "its rule was not run", "its token leads to no claim of this field"
_KNOWN = dict.fromkeys(("token", "field", "value", "jurisdiction", "entity", "source", "key", "capture"), "VARCHAR")
_UNSTORED = "FROM drawn ANTI JOIN known USING (token, entity) WHERE token SIMILAR TO 'lin:\\w+-\\d+[xc]-\\w+'"
"""The drawn corrections, and values derived across records, that are not yet known. They are in no stored table."""
_FEW = 5
"""One pass over all entities is taken to cost as much as following so many tokens singly."""
_Row = dict[str, object]


def follow(
    db: Database,
    view: StoreView,
    fields: Sequence[str],
    replay: TableReplay,
    trust: Trust,
    made_from: Iterable[StoreView] = (),
) -> None:
    """Make the table `known`, of the claims that the tokens in `drawn` name, and replay what they rest on."""

    def narrow(source: Source, field: str) -> str | None:
        return "true" if source.definition.kind == view.kind and field in fields else None

    claims = claims_ever(db, view, narrow, every_row=True)
    db.rows(f"CREATE TEMP TABLE known AS SELECT {', '.join(_KNOWN)} FROM {claims} SEMI JOIN drawn USING (token)")
    others = [field for (field,) in db.rows(f"SELECT DISTINCT field {_UNSTORED} ORDER BY 1")]
    sources = {source for (source,) in db.rows("SELECT DISTINCT source FROM known")}
    pasts = list(view.revisions())
    needed = []
    for past in pasts:
        needed += past.closure(*(field for field in fields if field in past.fields))
    for past in pasts:
        for source in past.sources(withdrawn=True):
            replay.one(past, source, needed if others or source.name in sources else [])
    replay_joined(replay, pasts, others)

    # Unstored values are matched in bulk with those that were preferred at some time. The rest are followed singly.
    unknown = _UNSTORED
    if not _claims_can_move(pasts):
        unknown += " AND token NOT IN (SELECT token FROM known)"
    in_bulk = [field for field in others if _can_match_in_bulk(view, field, replay)]
    # What a retired reader misread must fail, and only a single replay shows which values rest on that.
    views = [view] if replay.misread else _views_to_try(db, view, made_from, unknown)
    _match_in_bulk(db, views, in_bulk, unknown)
    left = db.rows(f"SELECT DISTINCT token, entity {unknown}")
    _add(db, [row for token, entity in left for row in _singly(view, token, entity, trust)])
    _add(db, list(_reattached(db, pasts)))
    _judge_cells(db, view, replay, pasts, unproven_joins(replay, pasts, others))


def _claims_can_move(pasts: Sequence[StoreView]) -> bool:
    """Whether a claim of one entity could have been another's at some other time."""
    if any(isinstance(one, MergeDecision | RecordDecision) for one in pasts[0].decisions.all):
        return True
    return not all(source.definition.match.by_key for past in pasts for source in past.sources(withdrawn=True))


def _can_match_in_bulk(view: StoreView, field: str, replay: TableReplay) -> bool:
    """It can if all that its values could rest on is sound. A joined value fails with any table that it reads."""
    joined = view.joined(field)
    decisions = (decision for kind in {view.kind, *joined} for decision in view.of_kind(kind).decisions.all)
    if any(view.blobs.problem(file.address) for decision in decisions for file in decision.files()):
        return False
    of_other_kinds = {ref.name for ref in view.whole.sources if ref.kind != view.kind}
    return bool(joined) or all(item.source in of_other_kinds for item in replay.unproven)


def _views_to_try(db: Database, view: StoreView, made_from: Iterable[StoreView], unknown: str) -> Iterator[StoreView]:
    """The likely views, by turns with those in which a token that is still unknown was found.

    Nothing records when a query's result was saved, but one of its tokens shows a time at which others held too.
    """
    likely = likely_views(view, made_from)
    yield from islice(likely, 2)
    for turn in count():
        views = list(islice(likely, 1))
        for (token,) in db.rows(f"SELECT DISTINCT token {unknown} ORDER BY token[-64:] LIMIT 1 OFFSET {turn}"):
            with suppress(NotFoundError):
                views[:0] = (found.view.of_kind(view.kind) for found in islice(claims_named(view, token), 1))
        if not views and turn >= _FEW:
            return
        yield from views


def _match_in_bulk(db: Database, views: Iterable[StoreView], fields: Sequence[str], unknown: str) -> None:
    """Try one view after another, for as long as that is likely to cost less than following what is left singly."""
    untried = iter(views)
    for tried in count():
        left: dict[str, int] = dict(db.rows(f"SELECT field, count(DISTINCT token) {unknown} GROUP BY field"))
        wanted = [field for field in fields if left.get(field, 0) > _FEW * tried]
        view = next(untried, None) if wanted else None
        if not view:
            return
        purged = view.unknown_fields() if tried else set()
        for field in wanted:
            if field in view.fields and field not in purged:
                _add_preferred(db, view.about(field), field)


def _add_preferred(db: Database, view: StoreView, field: str) -> None:
    """Add to `known` the unstored values of a field that a view prefers."""
    used = view.closure(field)
    preferred = db.stream(schema_of(used), partial(preferred_batches, view, used))
    declaring = literals(source.name for source in view.sources() if source.definition.traits.basis == "declared")
    declared = f"list_has_any({declaring}, [{', '.join(quoted(f'{name}.source') for name in used)}])"
    if on_a_word := declared_through_joins(db, view, field):
        declared += f" OR (jurisdiction, entity) IN (SELECT (jurisdiction, entity) FROM {on_a_word})"
    value, token = quoted(f"{field}.value"), quoted(f"{field}.token")
    db.rows(
        f"""INSERT INTO known BY NAME SELECT {token} AS token, {literal(field)} AS field, {value} AS value,
            jurisdiction, entity,
            if({token} LIKE '%x-%', if({declared}, '{DECLARED}', '{ACROSS}'), '{CORRECTIONS}') AS source
        FROM {preferred} WHERE {token} IN (SELECT token {_UNSTORED})"""
    )


def _same_value(view: StoreView) -> str:
    """SQL for whether the drawn value `d` is that of the known claim `k`."""
    equal = f"{plain_value(view, 'k.value')} = {plain_value(view, 'd.value')}"
    # PostgreSQL keeps 15 digits of a double that goes into a numeric column.
    numbers = literals(field.name for field in view.state.fields if field.type in NUMERIC)
    cut = "TRY_CAST(printf('%.15g', TRY_CAST(k.value AS DOUBLE)) AS DOUBLE) = TRY_CAST(d.value AS DOUBLE)"
    return f"""{equal} OR list_contains({numbers}, d.field) AND '.' IN k.value AND length(k.value) > 16
        AND length(d.value) < length(k.value) AND coalesce({cut}, false)"""


def _judge_cells(
    db: Database, view: StoreView, replay: TableReplay, pasts: Sequence[StoreView], joins: pa.Table
) -> None:
    """Make the table `cells`: each drawn value, with the first reason for which it has no path."""
    failed, same = db.name(_unproven(replay, pasts)), _same_value(view)
    # One claim of a district has thousands of owners, so they are looked up apart from the claim.
    claim = """SELECT token, field, any_value(value) AS value, any_value(source) AS source,
        any_value(capture) AS capture, min(jurisdiction || '/' || entity) AS owner FROM known GROUP BY token, field"""
    owners = "SELECT DISTINCT token, field, jurisdiction, entity, true AS owned FROM known"
    unproven = f"SELECT source, field, capture, bool_or(tried) AS tried FROM {failed} GROUP BY ALL"
    db.rows(
        f"""CREATE TEMP TABLE cells AS SELECT d.*, k.source, k.value AS said, CASE
            WHEN coalesce(d.token, '') = '' THEN 'it has no token'
            WHEN k.token IS NULL THEN '{NO_CLAIM}'
            WHEN NOT ({same}) THEN 'it is "' || d.value[:80] || '", and its token says "' || k.value[:80] || '"'
            WHEN owned IS NULL THEN 'its token belongs to ' || coalesce(k.owner, 'no entity')
            WHEN d.token IN {_misread_tokens(db, replay)} THEN 'an earlier release of Muniment misread it'
            WHEN f.tried THEN 'its claim does not replay from the stored bytes'
            WHEN j.tried THEN 'it reads a source that does not replay from the stored bytes'
            WHEN NOT f.tried OR NOT j.tried THEN '{UNCHECKED}' END AS problem
        FROM drawn d LEFT JOIN ({claim}) k ON (k.token, k.field) = (d.token, d.field)
        LEFT JOIN ({owners}) o
            ON (o.token, o.field, o.jurisdiction, o.entity) = (d.token, d.field, d.jurisdiction, d.entity)
        LEFT JOIN ({unproven}) f ON (f.source, f.field, f.capture) = (k.source, k.field, k.capture)
        LEFT JOIN (FROM {db.name(joins)}, (VALUES ('{ACROSS}'), ('{DECLARED}')) sources (source)) j
            ON (j.jurisdiction, j.field, j.source) = (d.jurisdiction, d.field, k.source)"""
    )


def _add(db: Database, rows: list[_Row]) -> None:
    db.rows(f"INSERT INTO known BY NAME FROM {union(_KNOWN, listed(db, rows, _KNOWN))}")


def _singly(view: StoreView, token: str, entity: str, trust: Trust) -> Iterator[_Row]:
    """Records move between entities, and take what is derived from them along, so the search goes on for `entity`."""
    with suppress(NotFoundError):
        of_its_kind = (found for found in claims_named(view, token) if found.view.kind == view.kind)
        for index, (_, owner, claim, _) in enumerate(of_its_kind):
            if not index:
                findings = replay_claims(view.blobs, [claim], trust)
                if not (findings.reproduced or findings.declared or findings.attested):
                    return
            if claim.decision:
                source = CORRECTIONS
            elif claim.declared:
                source = DECLARED
            else:
                source = ACROSS
            row = token, claim.field, claim.value, *owner, source
            yield dict(zip(_KNOWN, row, strict=False))
            if owner.id == entity:
                return


def _reattached(db: Database, pasts: Sequence[StoreView]) -> Iterator[_Row]:
    """A claim is also about any entity that a match or a merge ever attached it to."""
    sums = [decisions for past in pasts if past.state.decisions for decisions in past.decisions_by_day.every_sum()]
    if not sums:
        return
    strays = "SELECT * FROM known WHERE token IN (SELECT token FROM drawn ANTI JOIN known USING (token, entity))"
    definitions = {
        (source.name, source.definition.jurisdiction): source.definition
        for past in pasts
        for source in past.sources(withdrawn=True)
    }
    for row in db.table(strays).to_pylist():
        definition = definitions.get((row["source"], row["jurisdiction"]))
        attached = {decisions.attach(definition, row["key"], row["entity"] or "") for decisions in sums if definition}
        yield from (row | {"entity": entity} for entity in attached if entity)


def _misread_tokens(db: Database, replay: TableReplay) -> str:
    selects = []
    for source, t, field, keys in replay.misread:
        rows = stored_rows(db, replay.blobs, source, [t], Shape.of(source.definition, field))
        wanted = db.name(pa.table({"key": keys}))
        selects.append(
            f"""SELECT {token_of(source, field)} AS token FROM {with_input_tokens(source, rows, field)}
            WHERE key IN (FROM {wanted}) AND {quoted(f"{field}.value")} <> ''"""
        )
    return union({"token": "VARCHAR"}, selects)


def remade_tokens(db: Database, replay: TableReplay) -> str:
    """SQL for the tokens of a worker's claims that the replay made again, and that so are more than declared."""
    selects = []
    for source, t, field, positions in replay.remade:
        if len(positions):
            shape = Shape.of(source.definition, field)
            rows = stored_rows(db, replay.blobs, source, [t], shape, among("position", positions))
            selects.append(f"SELECT {token_of(source, field)} AS token FROM {rows}")
    return union({"token": "VARCHAR"}, selects)


def _unproven(replay: TableReplay, pasts: Sequence[StoreView]) -> pa.Table:
    """A derived claim's inputs may come from earlier captures, so a failure in any of them counts against it."""
    found = {tuple(item) for item in replay.unproven}
    sources = [source for past in pasts for source in past.sources(withdrawn=True)]
    for source in sources:
        failed = {item.field for item in replay.unproven if item.source == source.name and item.tried}
        derived = [name for name in source.definition.fields if failed & set(source.definition.closure(name)[:-1])]
        found |= {(source.name, capture.address, name, True) for capture in source.captures for name in derived}
    schema = pa.schema({"source": pa.string(), "capture": pa.string(), "field": pa.string(), "tried": pa.bool_()})
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in found], schema)


def plain_value(view: StoreView, value: str) -> str:
    """Typed formats keep a number's value, but not its trailing zeros."""
    numbers = literals(field.name for field in view.state.fields if field.type in NUMERIC)
    return f"if(list_contains({numbers}, d.field) AND '.' IN {value}, rtrim(rtrim({value}, '0'), '.'), {value})"
