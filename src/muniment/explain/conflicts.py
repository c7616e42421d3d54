"""Where a claim disputes the preferred value: it is another source's, or its own source has no later record.

An earlier sale of a lot, or a second district that covers part of it, is only another record.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.every_kind import kind_shown
from muniment.explain.rivals import Ranking
from muniment.model.answers import Conflict, Conflicts, Rival, Why
from muniment.model.names import field_name
from muniment.model.rules import NUMERIC
from muniment.resolve.claims import Claim
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders
from muniment.resolve.entities import EntityResolver
from muniment.resolve.settle import Settled
from muniment.resolve.view import StoreView
from muniment.support.columns import filled
from muniment.support.engine import Database
from muniment.support.errors import InputError
from muniment.support.work import in_order

_DISPUTES = pa.schema([(name, pa.string()) for name in ("jurisdiction", "entity", "preferred", "value")])


class Tolerance(NamedTuple):
    """How far two numbers may differ and still agree: an amount or, if `relative`, a percentage of the winner."""

    amount: Decimal
    relative: bool

    @classmethod
    def parse(cls, given: str) -> "Tolerance":
        """Read an amount, or a percentage that ends in %. Raises InputError for anything else."""
        try:
            amount = Decimal(given.strip().removesuffix("%"))
        except InvalidOperation:
            amount = Decimal(-1)
        if not amount.is_finite() or not 0 <= amount < 10**15:
            raise InputError(f'"{given}" is not a tolerance.', "Give an amount such as 0.5, or a share such as 2%.")
        return cls(amount, given.strip().endswith("%"))

    def exceeded(self, winner: str, other: str) -> str:
        """Exact wherever both numbers fit a decimal, so that a difference of just the tolerance is within it."""

        def beyond(kind: str) -> str:
            gap, amount = f"abs({winner}::{kind} - {other}::{kind})", f"{self.amount:f}"
            if self.relative:
                return f"TRY({gap} * 100 > {amount} * abs({winner}::{kind}))"
            return f"TRY({gap} > {amount})"

        short = " AND ".join(f"length(split_part({value}, '.', 2)) <= 12" for value in (winner, other))
        return f"coalesce(CASE WHEN {short} THEN {beyond('DECIMAL(38, 12)')} END, {beyond('DOUBLE')}, true)"


def conflicts(
    views: Sequence[StoreView],
    field: str | None,
    tolerance: str | None,
    limit: int | None,
    *,
    other_records: bool = False,
) -> Conflicts:
    """The preferred values of these kinds that another claim disputes, by more than any `tolerance`.

    With `other_records`, any record that differs is listed, even one that a later one has superseded.
    """
    margin = Tolerance.parse(tolerance) if tolerance is not None else None
    counts: dict[str, int] = {}
    found: list[Conflict] = []
    if field:
        asked = [(view, view.field(field).name) for view in views]
    else:
        asked = [(view, name) for view in views for name in view.fields]
    for view, name in asked:
        losers = disputed(view, name, margin, other_records=other_records)
        if len(losers):
            counts[field_name(view.kind, name)] = len(losers)
        room = None if limit is None else limit - len(found)
        shown = losers.slice(0, room).to_pylist()
        for jurisdiction, group in groupby(shown, lambda row: str(row["jurisdiction"])):
            values = {row["entity"]: row["values"] for row in group}
            resolver = EntityResolver(view, jurisdiction, values, [name])
            found += [_conflict(resolver, entity, name, lost, other_records) for entity, lost in values.items()]
    return Conflicts(sum(counts.values()), counts, found)


def _conflict(resolver: EntityResolver, entity: str, field: str, lost: list[str], other_records: bool) -> Conflict:
    """One entity's conflict, with the claims behind the values that `disputed` found to have lost."""
    ranking = Ranking(resolver, entity, field)
    assert ranking.winner
    rivals = [loser for loser in ranking.losers if (loser.disputes or other_records) and loser.claim.value in lost]
    return Conflict(
        entity=f"{resolver.jurisdiction}/{entity}",
        field=field,
        winner=_rival(ranking.winner),
        selection=rivals[0].selection,
        losers=[_rival(loser.claim) for loser in rivals],
        kind=kind_shown(resolver.view),
    )


def disputed(view: StoreView, field: str, margin: Tolerance | None = None, *, other_records: bool = False) -> pa.Table:
    """The `jurisdiction` and `entity` of each conflict, and the `values` that lost."""

    def batches() -> Iterator[pa.Table]:
        for jurisdiction in view.jurisdictions:
            competitors = Competitors(view, jurisdiction, [field])
            if _could_conflict(competitors, field):
                yield from in_order(partial(_disputes, competitors, field, other_records), contenders(competitors))

    beyond = "true"
    if margin and view.fields[field].type in NUMERIC:
        beyond = margin.exceeded("preferred", "value")
    with Database() as db:
        return db.table(
            f"""SELECT jurisdiction, entity, list(value) AS "values" FROM {db.stream(_DISPUTES, batches)}
            WHERE {beyond} GROUP BY ALL ORDER BY jurisdiction, entity"""
        )


def _could_conflict(competitors: Competitors, field: str) -> bool:
    if field in competitors.across:  # it has one claim, which only a correction can dispute
        return field in competitors.corrections
    stating = [competitors.sources[s] for s in competitors.stating.get(field, ())]
    decisions = competitors.view.decisions
    several = any(source.repeats_keys or not source.definition.match.by_key for source in stating)
    moved = bool(decisions.matched or decisions.merged)
    return len(stating) > 1 or several or moved or field in competitors.corrections


def _disputes(competitors: Competitors, field: str, other_records: bool, rows: pa.Table) -> pa.Table:
    settled = Settled(competitors, rows)
    entities, preferred = settled.entities, settled.details(field, tokens=False).field("value")
    values = settled.uncorrected[field]  # which is all that a field derived across records has
    if field in competitors.stating:
        owners = settled.winners.entity_of_row
        entities, preferred, values = entities.take(owners), preferred.take(owners), settled.columns[f"{field}.value"]
    kept = pc.and_(filled(values), pc.not_equal(values, preferred))
    if field in competitors.stating and not other_records:
        kept = pc.and_(kept, _may_dispute(competitors, settled, field))
    here = pa.repeat(competitors.jurisdiction, len(entities))
    return pa.table([here, entities, preferred, values], schema=_DISPUTES).filter(kept)


def _may_dispute(competitors: Competitors, settled: Settled, field: str) -> pa.Array:
    """For each row. `explain.rivals` says the same of one entity's claims."""
    winners, columns = settled.winners, settled.columns
    s, key, date, share = columns["s"], columns["key"], columns["date"], columns.get("share")
    same_date = pc.equal(date, date.take(winners.lead_of_row))
    if share is not None:
        same_date = pc.and_(same_date, share.is_null())
    won = settled.rows(field).take(winners.entity_of_row)
    beside_winner = pc.fill_null(pc.and_(pc.equal(s, s.take(won)), pc.not_equal(key, key.take(won))), False)
    return pc.if_else(winners.speaking, pc.invert(beside_winner), same_date)


def dissenters(answer: Why) -> list[Why]:
    """The claims that dispute one value."""
    return [rival for rival in answer.competing if rival.disputes]


def _rival(claim: Claim) -> Rival:
    return Rival(claim.value, claim.token, claim.source_name, claim.date)
