"""Every claim that was ever made, as one relation, with the run that first made it.

Most runs only add a release to a source. A row of such runs is one stretch of its history, and the last state in it
holds the tables of them all. So the query has a part for each stretch and field, however many releases there were.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.runs import STATE, Run
from muniment.model.state import Source
from muniment.resolve.attached import linked_rows, with_links
from muniment.resolve.claim_sql import (
    CLAIM,
    KIND,
    claim_of_correction,
    claim_of_record,
    claims_across,
    derived_batches,
    kind_column,
    listed,
    union,
)
from muniment.resolve.kinds import kind_of
from muniment.resolve.links import read_links
from muniment.resolve.live import stored_rows
from muniment.resolve.preferred import schema_of
from muniment.resolve.token_sql import with_input_tokens
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.sql import quoted

_BY_RUN = CLAIM | {"run": "BIGINT"} | KIND
Narrowing = Callable[[Source, str], str | None]
"""Given a source and a field, a condition on its rows, or None to leave the field out."""


@dataclass
class _Stretch:
    """States of a source of which each only adds tables to the one before."""

    source: Source
    """The last of them."""
    made_in: dict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    """By field and table, the run that made a column which no earlier stretch had."""
    occurrences: int = 0
    """A hash of the occurrence of each of its captures, on which tokens depend as well as on the columns."""


def claims_ever(db: Database, view: StoreView, narrow: Narrowing | None = None, *, every_row: bool = False) -> str:
    """Every claim of every kind, with the `run`, `run_id`, `actor` and `time` that first made it.

    `narrow` keeps only claims of records. With `every_row`, a claim comes for each entity that a stored row gave it to,
    and perhaps several times.
    """
    runs = list(view.store.ledger.about(STATE, view.position))[::-1]
    groups = defaultdict[tuple[str | None, ...], list[str]](list)  # queries that may give the same claims
    for stretch in _stretches(view, runs, by_links=every_row):
        for name, made_in in stretch.made_in.items():
            if condition := narrow(stretch.source, name) if narrow else "true":
                select = _of_columns(db, view, stretch.source, name, made_in, every_row=every_row)
                groups[stretch.source.name, name].append(f"{select} AND {condition}")

    identity = "token, jurisdiction, entity" if every_row else "token"
    selects = [group[0] if len(group) == 1 else _first_made(group, identity) for group in groups.values()]
    if not narrow:
        selects += [_first_made(group, identity) for group in _derived_across(db, view, runs)]
        selects += listed(db, [row for run in runs for row in _corrections_of(view, run)], _BY_RUN)
    return f"""(SELECT {", ".join(map(quoted, CLAIM))}, run, run_id, actor, time::TIMESTAMP AS time, kind
        FROM {union(_BY_RUN, selects)} LEFT JOIN {db.name(_about_runs(runs))} USING (run))"""


def _about_runs(runs: Sequence[Run]) -> pa.Table:
    return pa.table(
        {
            "run": pa.array([run.position for run in runs], pa.int64()),
            "run_id": texts(run.id for run in runs),
            "actor": texts(run.actor for run in runs),
            "time": texts(run.time.removesuffix("Z") for run in runs),
        }
    )


def _first_made(selects: list[str], identity: str) -> str:
    """A late release or a repair makes some steps again, and some of their claims are the same as before."""
    return f"FROM {union(_BY_RUN, selects)} QUALIFY row_number() OVER (PARTITION BY {identity} ORDER BY run) = 1"


def _stretches(view: StoreView, runs: Sequence[Run], *, by_links: bool) -> list[_Stretch]:
    """Those of every source. With `by_links`, new links make a column new."""
    found: list[_Stretch] = []
    latest: dict[str, _Stretch] = {}
    seen: set[tuple[object, ...]] = set()
    for run in runs:
        then = StoreView.of(view.store, run)
        if run.revised:  # a source that has gone may come back as something else
            latest = {ref.name: latest[ref.name] for ref in then.whole.sources if ref.name in latest}
        for source in map(then.source, run.sources):
            stretch, first_new = latest.get(source.name), 0
            if stretch and _continues(source, stretch.source, run, by_links=by_links):
                first_new = len(stretch.source.tables)
                stretch.source = source
            else:
                stretch = latest[source.name] = _Stretch(source)
                found.append(stretch)

            home = source.name, source.definition.kind, source.definition.jurisdiction
            for t in range(first_new, len(source.tables)):
                stretch.occurrences = hash((stretch.occurrences, source.capture_of(t).occurrence))
                for name, column in source.tables[t].columns.items():
                    step = home, column.chain, stretch.occurrences, source.links if by_links else None
                    if step not in seen:
                        seen.add(step)
                        stretch.made_in[name][t] = run.position
    return found


def _continues(source: Source, earlier: Source, run: Run, *, by_links: bool) -> bool:
    if not run.revised:
        return True
    if not by_links:
        earlier = replace(earlier, links=source.links, references=source.references)
    return source.extends(earlier)


def _of_columns(
    db: Database, view: StoreView, source: Source, name: str, made_in: dict[int, int], *, every_row: bool
) -> str:
    """A query, which ends in its WHERE clause, for a field's claims in some tables of a source."""
    shape = with_links(source, Shape.of(source.definition, name))
    shape = shape._replace(slots=[*shape.slots, *kind_of(source).interim_slots()])
    rows = stored_rows(db, view.blobs, source, list(made_in), shape)
    if source.definition.match.via and every_row:
        rows = linked_rows(db, read_links(view.blobs, source), rows)
    elif source.definition.match.via:
        rows = f"(SELECT * REPLACE (NULL::VARCHAR AS entity) FROM {rows})"
    rows = with_input_tokens(source, rows, name)
    dates = texts(source.capture_of(t).date for t in made_in)
    tables = db.name(pa.table({"t": list(made_in), "run": list(made_in.values()), "captured": dates}))
    first_stated = "true" if every_row else f"{quoted(f'{name}.origin')} = t * {TABLE_SPAN} + position"
    return f"""SELECT {claim_of_record(source, name)}, run, {kind_column(view.of_kind(source.definition.kind))},
        coalesce(effective, captured)::DATE AS effective
        FROM {rows} JOIN {tables} USING (t) WHERE {quoted(f"{name}.value")} <> '' AND {first_stated}"""


def _derived_across(db: Database, view: StoreView, runs: Sequence[Run]) -> list[list[str]]:
    """For each field that is derived across records, a query for each rule that it has had."""
    views_by_rule = defaultdict[tuple[str, str, str], list[StoreView]](list)
    for run in runs:
        for own in StoreView.of(view.store, run).kinds():
            for name, definition in own.fields.items():
                if definition.across:
                    views_by_rule[own.kind, name, definition.across.version].append(own)

    groups = defaultdict[tuple[str, str], list[str]](list)
    for (kind, name, _), views in views_by_rule.items():
        rows = db.stream(schema_of([name]).append(pa.field("run", pa.int64())), partial(_derived_at_each, views, name))
        groups[kind, name].append(claims_across(views[0].fields[name], rows, "run", kind_column(view.of_kind(kind))))
    return list(groups.values())


def _derived_at_each(views: Sequence[StoreView], name: str) -> Iterator[pa.Table]:
    for view in views:
        for batch in derived_batches(view, name):
            yield batch.append_column("run", pa.repeat(view.position, len(batch)))


def _corrections_of(view: StoreView, run: Run) -> Iterator[dict[str, object]]:
    for decision in map(view.store.decision, run.decisions):
        if isinstance(decision, CorrectDecision):
            kind = view.of_kind(decision.entity_kind).kind_name
            for number, item in enumerate(decision.corrections, 1):
                if not item.is_erased:
                    yield claim_of_correction(decision, number) | {"run": run.position, "kind": kind}
