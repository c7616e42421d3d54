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

from muniment.deliver.provenance import COLUMNS, Provenance
from muniment.resolve.competitors import Competitors
from muniment.resolve.preferred import contending_rows, whole_entities
from muniment.resolve.settle import Settled, stated_tokens
from muniment.rules.arithmetic import without_trailing_zeros
from muniment.support.columns import NO_TEXT, filled, texts, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import in_order

REPRODUCED, DECLARED, CONTRADICTED = "reproduced", "declared", "contradicted"
_MEMORY, _BATCH_ROWS = "500MB", 8_192


class Theirs(NamedTuple):
    """Rows with `id`, and each column's canonical text under its index. Any other columns are passed through."""

    schema: pa.Schema
    tables: Callable[[], Iterable[pa.Table]]
    columns: Mapping[str, str]
    """Each column's field."""


def graded(
    competitors: Competitors, theirs: Theirs, *, by_key: bool = False, ended: bool = False, provenance: bool = False
) -> Iterator[pa.Table]:
    """Their rows with `N.grade`, `N.token`, `N.said` and `N.against` for each column, in no particular order.

    With `by_key` an id is a record's key, not an entity. With `ended`, a claim that a later capture ended also counts.
    """
    with Database(memory=_MEMORY) as db:
        decisions, here = competitors.view.decisions, competitors.jurisdiction
        merged = [] if by_key else [name for place, name in decisions.merged if place == here]
        moves = db.name(
            pa.table({"retired": texts(merged), "survivor": texts(decisions.survivor(here, n) for n in merged)})
        )
        own = ", ".join(f"{quoted(name)} AS {quoted(f'their {name}')}" for name in theirs.schema.names)
        sides = [
            f"""SELECT coalesce(survivor, id) AS entity, true AS theirs, {own}
            FROM {db.stream(theirs.schema, theirs.tables)} LEFT JOIN {moves} ON retired = id"""
        ]
        for standing in (True, False) if ended else (True,):
            rows = contending_rows(db, competitors, links=provenance, ended=not standing, by_key=by_key)
            sides.append(f"SELECT *, false AS theirs, {standing} AS standing FROM {rows}")
        union = " UNION ALL BY NAME ".join(f"({side})" for side in sides)
        batches = whole_entities(db.batches(f"FROM ({union}) ORDER BY entity", _BATCH_ROWS), _BATCH_ROWS)
        tracer = Provenance(competitors, list(dict.fromkeys(theirs.columns.values()))) if provenance else None
        yield from filter(None, in_order(partial(_grade, competitors, theirs, tracer), batches))


def _grade(competitors: Competitors, theirs: Theirs, tracer: Provenance | None, batch: pa.Table) -> pa.Table:
    names = [f"their {name}" for name in theirs.schema.names]
    mine = batch.select(["entity", *names]).filter(batch["theirs"]).combine_chunks()
    result = {name: whole(mine[f"their {name}"]) for name in theirs.schema.names}
    if not len(mine):
        return pa.table(result)
    ours = batch.drop_columns(names).filter(pc.invert(batch["theirs"]))
    # Those that stand come first, and of any that agree the first is taken, so the order must not be left to chance.
    order = [
        ("standing", "descending"),
        *((name, "ascending") for name in ("entity", "s", "key", "date") if name in ours.column_names),
    ]
    ours = ours.sort_by(order).combine_chunks()
    rows = {name: whole(ours[name]) for name in ours.column_names}
    settled = Settled(competitors, ours.slice(0, rows["standing"].true_count))
    at, pairs = pc.index_in(whole(mine["entity"]), settled.entities), _pairs(whole(mine["entity"]), rows["entity"])
    won: dict[str, pa.Array] = {}
    for index, field in enumerate(theirs.columns.values()):
        value = result[str(index)]
        plain = without_trailing_zeros if competitors.view.fields[field].places else lambda column: column
        preferred = settled.details(field, at, tokens=False).field("value")
        agrees = pc.fill_null(pc.equal(plain(pc.fill_null(preferred, "")), value), False)
        agrees = pc.and_(agrees, filled(value))
        row = pc.if_else(agrees, settled.rows(field, at), None)
        own = settled.details(field, at).field("token")
        token = pc.if_else(agrees, own, NO_TEXT)
        if field in competitors.stating and pc.and_not(filled(value), agrees).true_count:
            stated = plain(pc.fill_null(rows[f"{field}.value"], ""))
            other = pc.if_else(agrees, None, _first_agreeing(pairs, value, stated))
            row, token = (
                pc.coalesce(row, other),
                pc.coalesce(token, stated_tokens(competitors, rows, [field], other)[field]),
            )
        word = pc.if_else(
            row.is_valid(), competitors.declaring(rows["s"].take(row)), settled.rests_on_a_word(field, at)
        )
        unsupported = pc.if_else(preferred.is_valid(), CONTRADICTED, DECLARED)
        grade = pc.if_else(token.is_valid(), pc.if_else(word, DECLARED, REPRODUCED), unsupported)
        result[f"{index}.grade"] = pc.if_else(filled(value), grade, NO_TEXT)
        result |= {f"{index}.token": token, f"{index}.said": preferred, f"{index}.against": own}
        won[field] = pc.coalesce(won[field], row) if field in won else row
    result["known"] = pc.is_in(whole(mine["entity"]), rows["entity"])
    if tracer:
        result |= {
            name: cells for name, cells in tracer.of(rows, won, {}, len(mine), others=False).items() if name in COLUMNS
        }
        result["collected"] = reduce(
            pc.max_element_wise, (tracer.collected(rows, field, row) for field, row in won.items())
        )
    return pa.table(result)


def _pairs(theirs: pa.Array, ours: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each of their rows with each of ours of the same entity, in the order of ours."""
    sides = (pa.table({"entity": ids, name: pa.arange(0, len(ids))}) for name, ids in (("a", theirs), ("b", ours)))
    pairs = next(sides).join(next(sides), "entity", join_type="inner", use_threads=False).sort_by("b")
    return whole(pairs["a"]), whole(pairs["b"])


def _first_agreeing(pairs: tuple[pa.Array, pa.Array], theirs: pa.Array, ours: pa.Array) -> pa.Array:
    given = theirs.take(pairs[0])
    same = pc.and_(pc.equal(given, ours.take(pairs[1])), filled(given))
    rows = pa.array(np.arange(len(theirs)))
    return pairs[1].filter(same).take(pc.index_in(rows, pairs[0].filter(same)))
