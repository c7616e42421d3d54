"""Where a claim disagrees with the preferred value, and comes from another source or from a row with the same key.

Two records of one source with different keys, such as two sales of a lot, compete without being in conflict.
"""

from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from muniment.columns import texts
from muniment.engine import Database
from muniment.errors import InputError
from muniment.explain.why import explain_selection
from muniment.model.answers import Conflict, Conflicts, Rival, Why
from muniment.model.rules import NUMERIC
from muniment.resolve.claim_sql import standing_claims
from muniment.resolve.claims import Claim
from muniment.resolve.dossier import Dossier
from muniment.resolve.moment import Moment
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.sql import quoted


class Tolerance(NamedTuple):
    amount: Decimal
    relative: bool

    @classmethod
    def parse(cls, given: str) -> "Tolerance":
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
            return f"TRY({gap} * 100 > {amount} * abs({winner}::{kind}))" if self.relative else f"TRY({gap} > {amount})"

        short = " AND ".join(f"length(split_part({value}, '.', 2)) <= 12" for value in (winner, other))
        return f"coalesce(CASE WHEN {short} THEN {beyond('DECIMAL(38, 12)')} END, {beyond('DOUBLE')}, true)"


def conflicts(moment: Moment, field: str | None, tolerance: str | None, limit: int | None) -> Conflicts:
    margin = Tolerance.parse(tolerance) if tolerance is not None else None
    counts: dict[str, int] = {}
    found: list[Conflict] = []
    for name in [moment.field(field).name] if field else moment.fields:
        losers = disputed(moment, name, margin)
        if len(losers):
            counts[name] = len(losers)
        shown = losers.slice(0, None if limit is None else limit - len(found)).to_pylist()
        for jurisdiction, group in groupby(shown, lambda row: str(row["jurisdiction"])):
            values = {row["entity"]: row["values"] for row in group}
            dossier = Dossier(moment, jurisdiction, values, [name])
            for entity in values:
                winner, *rest = dossier.claims(entity, name)
                rivals = [claim for claim in rest if claim.value in values[entity]]
                selection = explain_selection(dossier, winner, rivals[0])
                found.append(
                    Conflict(f"{jurisdiction}/{entity}", name, _rival(winner), selection, list(map(_rival, rivals)))
                )
    return Conflicts(sum(counts.values()), counts, found)


def disputed(moment: Moment, field: str, margin: Tolerance | None = None) -> pa.Table:
    """The `jurisdiction` and `entity` of each conflict, and the `values` that lost."""
    if not _could_conflict(moment, field):
        return pa.table({name: texts([]) for name in ("jurisdiction", "entity", "values")})
    value, source, key = (f"w.{quoted(f'{field}.{part}')}" for part in ("value", "source", "key"))
    with Database() as db:
        winners = db.stream(schema_of([field]), partial(preferred_batches, moment, [field], tokens=False))
        return db.table(
            f"""SELECT jurisdiction, entity, list(c.value) AS "values"
            FROM {standing_claims(db, moment, [field])} c JOIN {winners} w USING (jurisdiction, entity)
            WHERE c.value <> {value} AND c.rule <> 'correction'
            AND (c.source IS DISTINCT FROM {source} OR c.key = {key})
            AND {margin.exceeded(value, "c.value") if margin and moment.fields[field].type in NUMERIC else "true"}
            GROUP BY ALL ORDER BY jurisdiction, entity"""
        )


def dissenters(answer: Why) -> list[Why]:
    """The same, for one value."""
    key = answer.match and answer.match.key
    others = (rival for rival in answer.competing if rival.value != answer.value)
    return [rival for rival in others if rival.source != answer.source or (rival.match and rival.match.key) == key]


def _could_conflict(moment: Moment, field: str) -> bool:
    stating = [source for source in moment.sources() if field in source.definition.fields]
    return (
        len({source.definition.jurisdiction for source in stating}) < len(stating)
        or any(table.counts.repeated for source in stating for table in source.tables)
        or any(name == field for _, _, name in moment.decisions.corrected)
    )


def _rival(claim: Claim) -> Rival:
    return Rival(claim.value, claim.token, claim.source_name, claim.date)
