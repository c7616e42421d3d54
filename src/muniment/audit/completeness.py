"""The audit. Field completeness is counted over every cell; lineage completeness over the values drawn."""

import random
import secrets
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import sqrt
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import asdict

from muniment.audit.erasures import take_erased_out
from muniment.audit.paths import CORRECTIONS, DECLARED, UNCHECKED, follow, plain_value, remade_tokens
from muniment.audit.purges import PURGED, set_purged_apart
from muniment.deliver.typed import delivered, text_schema
from muniment.explain.screen import without_quotations
from muniment.explain.stale import count_stale
from muniment.model.names import MAIN
from muniment.model.reports import Audited, Completeness, Problem
from muniment.model.withheld import WITHHELD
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


class Values(NamedTuple):
    """Some fields of one kind of entity, to be audited."""

    view: StoreView
    fields: Sequence[str]
    rows: Iterable[pa.Table] | None = None
    """As an export has them. None for the store's own."""
    made_from: Iterable[StoreView] = ()
    """The earlier views that the rows are likeliest to have come from."""


@dataclass
class _Counts:
    cells: int = 0
    populated: int = 0
    sampled: int = 0
    with_path: int = 0


class _Tally:
    """What has been found so far, in all kinds. If there are `several`, those beside the main one are named."""

    def __init__(self, *, several: bool) -> None:
        self._several = several
        self.by_field: dict[str, _Counts] = {}
        self.by_source: dict[str, _Counts] = {}
        self.declared = 0
        self.purged = 0
        self.stale = 0
        self.erased: list[Problem] = []
        self.failures: list[Problem] = []
        self.unchecked: list[Problem] = []

    def add(self, db: Database, values: Values, populated: dict[str, int], replay: TableReplay) -> None:
        """Count one kind's table `cells`."""
        view, fields = values.view, values.fields
        self.erased += [Problem(self._named(view, " ", one.what), one.problem) for one in take_erased_out(db, view)]
        purged, purges = set_purged_apart(db, view)
        self.purged += purged
        self.stale += count_stale(db, view, "(SELECT token FROM cells WHERE problem IS NULL)")
        self.unchecked += [Problem(self._named(view, " ", one.what), one.problem) for one in purges]
        failures = db.rows(
            f"""SELECT concat(jurisdiction, '/', entity, ' ', field), problem FROM cells
            WHERE problem NOT IN ('{UNCHECKED}', '{PURGED}') ORDER BY n LIMIT {_LISTED}"""
        )
        self.failures += [Problem(self._named(view, " ", what), problem) for what, problem in failures]

        [(entities,)] = db.rows("SELECT count(*) FROM delivery")
        paths = "count(*), count(*) FILTER (problem IS NULL) FROM cells GROUP BY 1"
        of_field = {name: counts for name, *counts in db.rows(f"SELECT field, {paths}")}
        for name in fields:
            counts = _Counts(entities, populated.get(name, 0), *of_field.get(name, ()))
            self.by_field[self._named(view, ".", name)] = counts

        for source in view.sources():
            self.by_source[source.name] = _Counts(*source.populated(fields))
        declaring = [one.name for one in view.sources(withdrawn=True) if one.definition.traits.basis == "declared"]
        for name, sampled, with_path in db.rows(f"SELECT coalesce(source, '(unknown)'), {paths} ORDER BY 1"):
            counts = self.by_source.setdefault(name, _Counts())
            counts.sampled += sampled
            counts.with_path += with_path
            if name in (DECLARED, *declaring):
                self.declared += with_path
        if replay.remade:
            remade = f"SELECT count(*) FROM cells WHERE problem IS NULL AND token IN {remade_tokens(db, replay)}"
            self.declared -= db.rows(remade)[0][0]

    def _named(self, view: StoreView, separator: str, name: str) -> str:
        if self._several and view.kind != MAIN:
            return f"{view.kind}{separator}{name}"
        return name


def audit(
    audited: Sequence[Values],
    sample: int | None,
    seed: int | None,
    minimum: float,
    trust: Trust,
    progress: Progress,
    *,
    compare: bool = False,
) -> Audited:
    """Follow a sample of some values, of one kind or of several, to their evidence, and count those that have a path.

    With `compare`, also count the values that have a path, but are not what the store prefers today.
    """
    # A value that was delivered before it was suppressed still has its path, though no problem may quote it.
    mask, audited = audited[0].view.blobs.mask, list(map(_unmasked, audited))
    if seed is None and sample is not None:
        seed = secrets.randbelow(10**6)
    tally = _Tally(several=len(audited) > 1)
    outdated = None
    with ExitStack() as stack:
        replay = TableReplay(audited[0].view, stack.enter_context(scratch()), trust, progress)
        databases = [stack.enter_context(Database()) for _ in audited]
        populated = list(map(_load, databases, audited))
        shares = _share_out([sum(counts.values()) for counts in populated], sample, seed)
        for db, values, counts, places in zip(databases, audited, populated, shares, strict=True):
            _draw(db, values.fields, places)
            follow(db, values.view, values.fields, replay, trust, values.made_from)
            tally.add(db, values, counts, replay)
            if compare and values.fields:
                outdated = (outdated or 0) + _outdated(db, values.view, values.fields)
    total = _completeness(*map(sum, zip(astuple(_Counts()), *map(astuple, tally.by_field.values()), strict=True)))
    sources = {name: counts for name, counts in tally.by_source.items() if counts.cells or counts.sampled}
    report = Audited(
        **asdict(total),
        ok=total.lineage_completeness is not None and total.lineage_completeness >= minimum,
        seed=seed,
        outdated=outdated,
        declared=tally.declared,
        attested=sources.get(CORRECTIONS, _Counts()).with_path,
        by_field={name: _completeness(*astuple(counts)) for name, counts in tally.by_field.items()},
        by_source={name: _completeness(*astuple(counts)) for name, counts in sources.items()},
        failures=[*replay.findings.failures, *tally.failures[:_LISTED]],
        unchecked=[*replay.findings.unchecked, *tally.unchecked],
        purged=tally.purged,
        stale=tally.stale,
        erased=tally.erased,
    )
    return without_quotations(report, mask)


def _unmasked(values: Values) -> Values:
    return values._replace(view=values.view.unmasked(), made_from=(view.unmasked() for view in values.made_from))


def _outdated(db: Database, view: StoreView, fields: Sequence[str]) -> int:
    today = db.stream(schema_of(fields), partial(preferred_batches, view, fields, tokens=False))
    cases = [f"WHEN {literal(name)} THEN t.{quoted(f'{name}.value')}" for name in fields]
    value = f"CASE d.field {' '.join(cases)} END"
    query = f"""SELECT count(*) FROM cells d LEFT JOIN {today} t USING (jurisdiction, entity)
        WHERE problem IS NULL AND {plain_value(view, "d.said")} IS DISTINCT FROM {plain_value(view, value)}"""
    return int(db.rows(query)[0][0])


def _load(db: Database, values: Values) -> dict[str, int]:
    """Make the table `delivery`, and return how many values each field has to draw from."""
    schema = text_schema(values.fields)
    given = delivered(values.view, values.fields, schema) if values.rows is None else values.rows
    db.rows(f"CREATE TEMP TABLE delivery AS FROM {db.stream(schema, lambda: given)}")
    return dict(db.rows(f"SELECT field, count(*) FROM {_populated(values.fields)} GROUP BY field"))


def _populated(fields: Sequence[str]) -> str:
    """SQL for the cells of `delivery` that have a value, other than those that went out withheld."""
    selects = [
        f"""SELECT rowid * {len(fields)} + {index} AS n, jurisdiction, entity, {literal(field)} AS field,
        {quoted(field)} AS value, {quoted(f"{field}_token")} AS token FROM delivery
        WHERE {quoted(field)} <> '' AND {quoted(f"{field}_token")} IS DISTINCT FROM {literal(WITHHELD)}"""
        for index, field in enumerate(fields)
    ]
    return union(_CELL, selects)


def _share_out(sizes: Sequence[int], sample: int | None, seed: int | None) -> list[list[int] | None]:
    """One sample of all the values. For each kind, the places of the drawn ones among its own, or None for all."""
    if sample is None or sample >= sum(sizes):
        return [None for _ in sizes]
    drawn = random.Random(seed).sample(range(sum(sizes)), sample)
    ranges = pairwise([0, *accumulate(sizes)])
    return [[place - start for place in drawn if start <= place < end] for start, end in ranges]


def _draw(db: Database, fields: Sequence[str], places: list[int] | None) -> None:
    """Make the table `drawn`."""
    values = _populated(fields)
    if places is not None:
        numbers = db.table(f"SELECT n FROM {values} ORDER BY n").take(pa.array(places, pa.int64()))
        values += f" SEMI JOIN {db.name(numbers)} USING (n)"
    db.rows(f"CREATE TEMP TABLE drawn AS FROM {values}")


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
