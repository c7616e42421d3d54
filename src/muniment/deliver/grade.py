"""Grading a table that was made elsewhere, cell by cell, in bounded memory.

Its rows are sorted in among the records that speak of the same entities. A value is *reproduced* if a claim that was
made from stored bytes has it, *contradicted* if the evidence has another, and otherwise only *declared*.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.provenance import Provenance
from muniment.deliver.withheld import DeliveredRows
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contending_rows, whole_entities
from muniment.resolve.settle import Settled, stated_tokens
from muniment.resolve.withheld_columns import are_withheld
from muniment.rules.arithmetic import without_trailing_zeros
from muniment.support.columns import NO_TEXT, filled, texts, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import in_order

REPRODUCED, DECLARED, CONTRADICTED = "reproduced", "declared", "contradicted"
UNGRADED = "withheld"
_MEMORY, _BATCH_ROWS = "500MB", 8_192


class Theirs(NamedTuple):
    """Rows with `id`, and each column's canonical text under its index. Any other columns are passed through."""

    schema: pa.Schema
    tables: Callable[[], Iterable[pa.Table]]
    columns: Mapping[str, str]
    """Each column's field."""


def graded(
    competitors: Competitors,
    theirs: Theirs,
    *,
    by_key: bool = False,
    ended: bool = False,
    provenance: Provenance | None = None,
) -> Iterator[pa.Table]:
    """Their rows with `N.grade`, `N.token`, `N.said` and `N.against` for each column, in no particular order.

    With `by_key` an id is a record's key, not an entity. With `ended`, a claim that a later capture ended also counts.
    With `provenance`, the rows also get its columns.
    """
    with Database(memory=_MEMORY) as db:
        survivors = {} if by_key else _survivors(competitors)
        moves = db.name(pa.table({"retired": texts(list(survivors)), "survivor": texts(list(survivors.values()))}))
        own = ", ".join(f"{quoted(name)} AS {quoted(f'their {name}')}" for name in theirs.schema.names)
        sides = [
            f"""SELECT coalesce(survivor, id) AS entity, true AS theirs, {own}
            FROM {db.stream(theirs.schema, theirs.tables)} LEFT JOIN {moves} ON retired = id"""
        ]
        standings = (True, False) if ended else (True,)
        for standing in standings:
            rows = contending_rows(db, competitors, links=provenance is not None, ended=not standing, by_key=by_key)
            sides.append(f"SELECT *, false AS theirs, {standing} AS standing FROM {rows}")
        union = " UNION ALL BY NAME ".join(f"({side})" for side in sides)
        batches = whole_entities(db.batches(f"FROM ({union}) ORDER BY entity", _BATCH_ROWS), _BATCH_ROWS)
        yield from filter(None, in_order(partial(_grade, competitors, theirs, provenance), batches))


def with_remade(batches: Iterable[pa.Table], remade: pa.Array) -> Iterable[pa.Table]:
    """What `graded` gave, in which a worker's claim is reproduced if its token is among those that were `remade`."""
    if not len(remade):
        return batches
    # Each lookup hashes all of the tokens, so it is made for many rows at once.
    return (_regraded(rows, remade) for rows in _together(batches, len(remade) // 4))


def _together(batches: Iterable[pa.Table], least: int) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= least:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def _regraded(rows: pa.Table, remade: pa.Array) -> pa.Table:
    for at, name in enumerate(rows.column_names):
        if name.endswith(".grade"):
            is_remade = pc.is_in(rows[f"{name.removesuffix('.grade')}.token"], remade)
            rows = rows.set_column(at, name, pc.if_else(is_remade, REPRODUCED, rows[name]))
    return rows


def _survivors(competitors: Competitors) -> dict[str, str]:
    """For each id that a merge retired, the entity that answers for it."""
    decisions = competitors.view.decisions
    here = competitors.jurisdiction
    return {name: decisions.survivor(here, name) for place, name in decisions.merged if place == here}


class _Graded(NamedTuple):
    """One of their columns, graded. Each member has a cell for each of their rows."""

    grade: pa.Array
    token: pa.Array
    """Of a claim that has their value."""
    row: pa.Array
    """Which of our rows makes that claim."""
    preferred: pa.Array
    preferred_token: pa.Array


class _Evidence:
    """Our rows about the entities of one batch of theirs."""

    def __init__(self, competitors: Competitors, ours: pa.Table, their_entities: pa.Array) -> None:
        # Those that stand come first, and of any that agree the first is taken, so the order is not left to chance.
        order = [("standing", "descending")]
        order += [(name, "ascending") for name in ("entity", "s", "key", "date") if name in ours.column_names]
        ours = ours.sort_by(order).combine_chunks()
        self.rows = {name: whole(ours[name]) for name in ours.column_names}
        self._competitors = competitors
        self._settled = Settled(competitors, ours.slice(0, self.rows["standing"].true_count))
        self._at = pc.index_in(their_entities, self._settled.entities)
        self._pairs = _pairs(their_entities, self.rows["entity"])

    def preferred(self, field: str) -> pa.Array:
        """The preferred value for each of their rows."""
        return self._settled.details(field, self._at, tokens=False).field("value")

    def grade(self, field: str, value: pa.Array) -> _Graded:
        competitors, settled, at = self._competitors, self._settled, self._at
        preferred = self.preferred(field)
        preferred_token = settled.details(field, at).field("token")
        agrees = pc.fill_null(pc.equal(self._comparable(field, preferred), value), False)
        agrees = pc.and_(agrees, filled(value))
        row = pc.if_else(agrees, settled.rows(field, at), None)
        token = pc.if_else(agrees, preferred_token, NO_TEXT)

        # A value that is not the preferred one may be that of a claim which lost.
        if field in competitors.stating and pc.and_not(filled(value), agrees).true_count:
            stated = self._comparable(field, self.rows[f"{field}.value"])
            other = pc.if_else(agrees, None, _first_agreeing(self._pairs, value, stated))
            row = pc.coalesce(row, other)
            token = pc.coalesce(token, stated_tokens(competitors, self.rows, [field], other)[field])

        only_declared = pc.if_else(
            row.is_valid(), competitors.declaring(self.rows["s"].take(row)), settled.rests_on_a_word(field, at)
        )
        with_claim = pc.if_else(only_declared, DECLARED, REPRODUCED)
        without_claim = pc.if_else(preferred.is_valid(), CONTRADICTED, DECLARED)
        grade = pc.if_else(token.is_valid(), with_claim, without_claim)
        if competitors.view.blobs.mask:  # any other grade would confirm or deny a guess
            withheld = are_withheld(preferred)
            grade = pc.if_else(withheld, UNGRADED, grade)
            token, preferred_token, row = (pc.if_else(withheld, None, one) for one in (token, preferred_token, row))
        return _Graded(
            grade=pc.if_else(filled(value), grade, NO_TEXT),
            token=token,
            row=row,
            preferred=preferred,
            preferred_token=preferred_token,
        )

    def _comparable(self, field: str, values: pa.Array) -> pa.Array:
        """Our 1.50 is their 1.5."""
        values = pc.fill_null(values, "")
        if self._competitors.view.fields[field].places:
            return without_trailing_zeros(values)
        return values


def _grade(competitors: Competitors, theirs: Theirs, tracer: Provenance | None, batch: pa.Table) -> pa.Table:
    """Grade their rows of a batch against ours."""
    names = [f"their {name}" for name in theirs.schema.names]
    given = batch.select(["entity", *names]).filter(batch["theirs"]).combine_chunks()
    result = {name: whole(given[f"their {name}"]) for name in theirs.schema.names}
    if not len(given):
        return pa.table(result)
    entities = whole(given["entity"])
    evidence = _Evidence(competitors, batch.drop_columns(names).filter(pc.invert(batch["theirs"])), entities)

    supporting: dict[str, pa.Array] = {}
    for index, field in enumerate(theirs.columns.values()):
        column = evidence.grade(field, result[str(index)])
        result[f"{index}.grade"] = column.grade
        result[f"{index}.token"] = column.token
        result[f"{index}.said"] = column.preferred
        result[f"{index}.against"] = column.preferred_token
        if field in supporting:  # two of their columns may hold one field
            supporting[field] = pc.coalesce(supporting[field], column.row)
        else:
            supporting[field] = column.row
    result["known"] = pc.is_in(entities, evidence.rows["entity"])

    if tracer:
        preferred = {field: evidence.preferred(field) for field in competitors.stating if field not in supporting}
        result |= tracer.of(DeliveredRows(evidence.rows, supporting, preferred), {}, len(given))
        times = [tracer.collected(evidence.rows, field, row) for field, row in supporting.items()]
        result["collected"] = reduce(pc.max_element_wise, times)
    return pa.table(result)


def _pairs(theirs: pa.Array, ours: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each of their rows with each of ours of the same entity, in the order of ours."""
    their_rows = pa.table({"entity": theirs, "theirs": pa.arange(0, len(theirs))})
    our_rows = pa.table({"entity": ours, "ours": pa.arange(0, len(ours))})
    pairs = their_rows.join(our_rows, "entity", join_type="inner", use_threads=False).sort_by("ours")
    return whole(pairs["theirs"]), whole(pairs["ours"])


def _first_agreeing(pairs: tuple[pa.Array, pa.Array], theirs: pa.Array, ours: pa.Array) -> pa.Array:
    """For each of their values, the first of our rows of that entity that has it, or null."""
    their_rows, our_rows = pairs
    given = theirs.take(their_rows)
    same = pc.and_(pc.equal(given, ours.take(our_rows)), filled(given))
    every_row = pa.array(np.arange(len(theirs)))
    return our_rows.filter(same).take(pc.index_in(every_row, their_rows.filter(same)))
