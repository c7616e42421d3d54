"""The audit. Field completeness is counted over every cell; lineage completeness over the values drawn."""

import random
import secrets
from collections.abc import Iterable, Sequence
from functools import partial
from math import sqrt

import pyarrow as pa
from msgspec.structs import asdict

from muniment.audit.paths import CORRECTIONS, DECLARED, UNCHECKED, follow, plain_value
from muniment.audit.purges import PURGED, set_purged_apart
from muniment.deliver.typed import delivered, text_schema
from muniment.explain.stale import count_stale
from muniment.model.reports import Audited, Completeness, Problem
from muniment.proof.findings import Trust
from muniment.proof.replay_tables import TableReplay
from muniment.resolve.claim_sql import union
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.view import StoreView
from muniment.support.engine import Database
from muniment.support.sql import literal, quoted
from muniment.support.work import Progress, scratch

_Z = 1.959964
_LISTED = 100
_CELL = {"n": "BIGINT"} | dict.fromkeys(("jurisdiction", "entity", "field", "value", "token"), "VARCHAR")


def audit(
    view: StoreView,
    rows: Iterable[pa.Table] | None,
    fields: Sequence[str],
    sample: int | None,
    seed: int | None,
    minimum: float,
    trust: Trust,
    progress: Progress,
    *,
    compare: bool = False,
) -> Audited:
    """Follow a sample of the values in `rows`, or in the store, to their evidence, and count those that have a path.

    With `compare`, also count the values that have a path, but are not what the store prefers today.
    """
    if seed is None and sample is not None:
        seed = secrets.randbelow(10**6)
    schema = text_schema(fields)
    given = delivered(view, fields, schema) if rows is None else rows
    with Database() as db, scratch() as folder:
        db.rows(f"CREATE TEMP TABLE delivery AS FROM {db.stream(schema, lambda: given)}")
        [(entities,)] = db.rows("SELECT count(*) FROM delivery")
        populated = _draw(db, fields, sample, seed)
        replay = TableReplay(view, folder, trust, progress)
        follow(db, view, fields, replay, trust)
        purged, purges = set_purged_apart(db, view)
        paths = "count(*), count(*) FILTER (problem IS NULL) FROM cells GROUP BY 1"
        of_field = {name: counts for name, *counts in db.rows(f"SELECT field, {paths}")}
        of_source = {name: counts for name, *counts in db.rows(f"SELECT coalesce(source, '(unknown)'), {paths}")}
        failures = db.rows(
            f"""SELECT concat(jurisdiction, '/', entity, ' ', field), problem FROM cells
            WHERE problem NOT IN ('{UNCHECKED}', '{PURGED}') ORDER BY n LIMIT {_LISTED}"""
        )
        outdated = _outdated(db, view, fields) if compare and fields else None
        stale = count_stale(db, view, "(SELECT token FROM cells WHERE problem IS NULL)")
    stated = {source.name: source.populated(fields) for source in view.sources()}
    sources = [name for name in dict.fromkeys([*stated, *sorted(of_source)]) if name in of_source or stated[name][0]]
    declaring = [one.name for one in view.sources(withdrawn=True) if one.definition.traits.basis == "declared"]
    sampled = sum(count for count, _ in of_field.values())
    with_path = sum(count for _, count in of_field.values())
    total = _completeness(entities * len(fields), sum(populated.values()), sampled, with_path)
    return Audited(
        **asdict(total),
        ok=total.lineage_completeness is not None and total.lineage_completeness >= minimum,
        seed=seed,
        outdated=outdated,
        declared=sum(of_source.get(name, (0, 0))[1] for name in (DECLARED, *declaring)),
        attested=of_source.get(CORRECTIONS, (0, 0))[1],
        by_field={
            name: _completeness(entities, populated.get(name, 0), *of_field.get(name, (0, 0))) for name in fields
        },
        by_source={name: _completeness(*stated.get(name, (0, 0)), *of_source.get(name, (0, 0))) for name in sources},
        failures=[*replay.findings.failures, *(Problem(*row) for row in failures)],
        unchecked=[*replay.findings.unchecked, *purges],
        purged=purged,
        stale=stale,
    )


def _outdated(db: Database, view: StoreView, fields: Sequence[str]) -> int:
    today = db.stream(schema_of(fields), partial(preferred_batches, view, fields, tokens=False))
    cases = [f"WHEN {literal(name)} THEN t.{quoted(f'{name}.value')}" for name in fields]
    value = f"CASE d.field {' '.join(cases)} END"
    query = f"""SELECT count(*) FROM cells d LEFT JOIN {today} t USING (jurisdiction, entity)
        WHERE problem IS NULL AND {plain_value(view, "d.said")} IS DISTINCT FROM {plain_value(view, value)}"""
    return int(db.rows(query)[0][0])


def _draw(db: Database, fields: Sequence[str], sample: int | None, seed: int | None) -> dict[str, int]:
    """Make the table `drawn`, and return how many values each field had to draw from."""
    selects = [
        f"""SELECT rowid * {len(fields)} + {index} AS n, jurisdiction, entity, {literal(field)} AS field,
        {quoted(field)} AS value, {quoted(f"{field}_token")} AS token FROM delivery WHERE {quoted(field)} <> ''"""
        for index, field in enumerate(fields)
    ]
    values = union(_CELL, selects)
    populated: dict[str, int] = dict(db.rows(f"SELECT field, count(*) FROM {values} GROUP BY field"))
    total = sum(populated.values())
    if sample is not None and sample < total:
        places = pa.array(random.Random(seed).sample(range(total), sample), pa.int64())
        numbers = db.table(f"SELECT n FROM {values} ORDER BY n").take(places)
        values += f" SEMI JOIN {db.name(numbers)} USING (n)"
    db.rows(f"CREATE TEMP TABLE drawn AS FROM {values}")
    return populated


def _completeness(cells: int, populated: int, sampled: int, with_path: int) -> Completeness:
    share = interval = None
    if sampled:
        share = with_path / sampled
        interval = _wilson(share, sampled)
    return Completeness(
        cells=cells,
        populated=populated,
        sampled=sampled,
        with_path=with_path,
        field_completeness=populated / cells if cells else None,
        lineage_completeness=share,
        interval=interval,
    )


def _wilson(share: float, size: int) -> tuple[float, float]:
    centre, scale = share + _Z**2 / (2 * size), 1 + _Z**2 / size
    spread = _Z * sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    return max(0.0, min(share, (centre - spread) / scale)), min(1.0, max(share, (centre + spread) / scale))
