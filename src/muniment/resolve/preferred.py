"""Preferred values for whole jurisdictions, in entity order and in bounded memory.

DuckDB sorts the standing rows by entity, without tokens. Each batch is then settled alone, and only winners are hashed.
A batch has `jurisdiction`, `entity`, and for each field the columns of DETAILS, all null where there is no value.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from muniment.columns import null_if_blank, texts, whole
from muniment.engine import Database, compute
from muniment.model.state import Field, Source
from muniment.resolve import selection
from muniment.resolve.live import live_rows
from muniment.resolve.moment import Moment
from muniment.resolve.token_sql import token_across, token_of
from muniment.rules.evaluate import Evaluator
from muniment.sql import literal, quoted
from muniment.store.tables import Filter, Shape, raw_name
from muniment.work import in_order

DETAILS = {"value": pa.string(), "token": pa.string(), "source": pa.string(), "key": pa.string(), "origin": pa.int64()}
"""`source`, `key` and `origin` are null for a correction and for a value derived across records."""
_BATCH_ROWS = 65_536


def schema_of(fields: Iterable[str]) -> pa.Schema:
    details = [(f"{field}.{name}", kind) for field in fields for name, kind in DETAILS.items()]
    return pa.schema([("jurisdiction", pa.string()), ("entity", pa.string()), *details])


def attached_rows(db: Database, moment: Moment, source: Source, shape: Shape, where: Filter | None = None) -> str:
    """The rows that stand, with `entity` as decisions have it: null for a record that is attached to none."""
    rows = live_rows(db, moment.blobs, source, shape, moment.as_of, where)
    decisions, jurisdiction = moment.decisions, source.definition.jurisdiction
    survivor = partial(decisions.survivor, jurisdiction)
    matched = [
        (key, str(decision.entity)) for (name, key), decision in decisions.matched.items() if name == source.name
    ]
    merged = [(entity, survivor(entity)) for place, entity in decisions.merged if place == jurisdiction]
    barred = {
        (key, survivor(entity))
        for (name, key), ids in decisions.unmatched.items()
        if name == source.name
        for entity in ids
    }
    for pairs, condition, entity in (
        (matched, "key = given", "coalesce(target, entity)"),
        (merged, "entity = given", "coalesce(target, entity)"),
        (sorted(barred), "key = given AND entity = target", "CASE WHEN given IS NULL THEN entity END"),
    ):
        if pairs:
            given, target = map(texts, zip(*pairs, strict=True))
            table = db.name(pa.table({"given": given, "target": target}))
            rows = f"(SELECT * EXCLUDE (given, target) REPLACE ({entity} AS entity) FROM {rows} LEFT JOIN {table} ON {condition})"
    return rows


def preferred_batches(
    moment: Moment,
    fields: Sequence[str],
    jurisdictions: Sequence[str] | None = None,
    only: Mapping[str, Filter] | None = None,
    *,
    tokens: bool = True,
    overruled: str | None = None,
) -> Iterator[pa.Table]:
    """`only` narrows each source's rows. It must keep all the rows of any entity that it keeps one of.

    The field named by `overruled` is given as it would be without its corrections.
    """
    for jurisdiction in moment.jurisdictions if jurisdictions is None else jurisdictions:
        settler = _Settler(moment, jurisdiction, fields, tokens, overruled)
        with Database() as db:
            yield from in_order(settler.settle, _whole_entities(db.batches(settler.query(db, only or {}))))


def _whole_entities(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting = None
    for batch in batches:
        waiting = batch if waiting is None else pa.concat_tables([waiting, batch])
        if len(waiting) >= _BATCH_ROWS and (cut := pc.index(waiting["entity"], waiting["entity"][-1]).as_py()):
            yield waiting.slice(0, cut)
            waiting = waiting.slice(cut)
    if waiting is not None and len(waiting):
        yield waiting


class _Settler:
    def __init__(
        self, moment: Moment, jurisdiction: str, fields: Sequence[str], tokens: bool, overruled: str | None
    ) -> None:
        self._moment, self._jurisdiction, self._wanted, self._tokens = moment, jurisdiction, fields, tokens
        self._fields = [moment.fields[name] for name in moment.closure(*fields)]
        self._sources = moment.sources(jurisdiction)
        self._stated = {
            field.name: stating
            for field in self._fields
            if (
                stating := {
                    s: src for s, src in enumerate(self._sources) if field.name in src.definition.fields and src.tables
                }
            )
        }
        self._corrections: dict[str, list[tuple[str, str | None, str, str]]] = {}
        for (place, entity, field), found in moment.decisions.corrected.items():
            if place == jurisdiction and field != overruled:
                row = (entity, found.said.value, found.correction.value, found.decision.token(found.number))
                self._corrections.setdefault(field, []).append(row)

    def query(self, db: Database, only: Mapping[str, Filter]) -> str:
        decisions, here = self._moment.decisions, self._jurisdiction
        # A split's children and corrected entities exist with or without a record.
        decided = {decisions.survivor(here, child) for place, child in decisions.children if place == here}
        decided |= {
            entity
            for (place, entity, _), found in decisions.corrected.items()
            if place == here and not found.said.value
        }
        selects = [f"SELECT NULL::INT AS s, entity FROM {db.name(pa.table({'entity': texts(decided)}))}"]
        for s, source in enumerate(self._sources):
            shape = Shape.of(source.definition, *self._stated)
            claims = [f"{field}.{name}" for field in shape.fields for name in ("value", "origin")]
            columns = ", ".join(
                map(quoted, ["key", "entity", "date", "confidence", *map(raw_name, shape.slots), *claims])
            )
            selects.append(
                f"SELECT {s} AS s, {columns} FROM {attached_rows(db, self._moment, source, shape, only.get(source.name))}"
            )
        retired = db.name(pa.table({"entity": texts(entity for place, entity in decisions.split if place == here)}))
        rows = f"({' UNION ALL BY NAME '.join(selects)})" + (
            f" ANTI JOIN {retired} USING (entity)" if decisions.split else ""
        )
        return f"SELECT * FROM {rows} WHERE entity IS NOT NULL ORDER BY entity"

    def settle(self, batch: pa.Table) -> pa.Table:
        rows = {name: whole(batch[name]) for name in batch.column_names}
        entities, winners = self._winners(rows)
        found = {"jurisdiction": pa.repeat(self._jurisdiction, len(entities)), "entity": entities}
        for field in self._fields:
            details = {name: pa.nulls(len(entities), kind) for name, kind in DETAILS.items()}
            if field.across:
                details |= self._across(field, found)
            elif field.name in self._stated:
                details = self._details(field.name, rows, winners.get(field.name))
            found |= {
                f"{field.name}.{name}": column for name, column in self._corrected(field, entities, details).items()
            }
        schema = schema_of(self._wanted)
        return pa.table([found[name] for name in schema.names], schema=schema)

    def _winners(self, rows: dict[str, pa.Array]) -> tuple[pa.Array, dict[str, pa.Array]]:
        """The entities, and for each field the row that wins it; no rows are named if each entity has just one."""
        entity = rows["entity"]
        same = pc.equal(entity[1:], entity[:-1])
        if not same.true_count:
            return entity, {}
        edge = pa.array([False])
        contested = pc.or_(pa.concat_arrays([edge, same]), pa.concat_arrays([same, edge]))
        picks = ["entity"]
        for name in self._stated:
            key = selection.sort_key(selection.criteria(self._moment.fields[name], self._sources))
            picks.append(
                f"arg_min(n, CASE WHEN contested THEN {key} ELSE ''::BLOB END) FILTER ({quoted(f'{name}.value')} <> '')"
            )
        given = rows | {"n": pa.arange(0, len(entity)), "contested": contested}
        entities, *best = map(
            whole, compute(given, f"SELECT {', '.join(picks)} FROM given GROUP BY entity ORDER BY min(n)").columns
        )
        return entities, dict(zip(self._stated, best, strict=True))

    def _details(self, field: str, rows: dict[str, pa.Array], winners: pa.Array | None) -> dict[str, pa.Array]:
        stating = self._stated[field]
        needed = {name for source in stating.values() for name in Shape.of(source.definition, field).schema.names} | {
            "s"
        }
        given = {name: rows[name] if winners is None else rows[name].take(winners) for name in needed if name in rows}
        value = null_if_blank(given[f"{field}.value"])
        cases = " ".join(
            f"WHEN s = {s} AND {quoted(f'{field}.value')} <> '' THEN {token_of(src, field)}"
            for s, src in stating.items()
        )
        token = self._hashed(given, f"CASE {cases} END")
        others = {
            "source": texts(s.name for s in self._sources).take(given["s"]),
            "key": given["key"],
            "origin": given[f"{field}.origin"],
        }
        if value.null_count:
            others = {name: pc.if_else(value.is_valid(), column, None) for name, column in others.items()}
        return {"value": value, "token": token} | others

    def _across(self, field: Field, found: dict[str, pa.Array]) -> dict[str, pa.Array]:
        assert field.across
        names = [item.field for item in field.across.rule.inputs]
        inputs = [pc.fill_null(found[f"{name}.value"], "") for name in names]
        value = null_if_blank(Evaluator(self._moment.blobs, field.across).run(inputs, len(inputs[0])).values)
        given = {f"c{index}": found[f"{name}.token"] for index, name in enumerate(names)}
        token = f"CASE WHEN value IS NOT NULL THEN {token_across(field.across, 'value', list(given))} END"
        return {"value": value, "token": self._hashed(given | {"value": value}, token)}

    def _hashed(self, given: dict[str, pa.Array], token: str) -> pa.Array:
        return whole(compute(given, f"SELECT {token if self._tokens else literal(None)} FROM given").column(0))

    def _corrected(self, field: Field, entities: pa.Array, details: dict[str, pa.Array]) -> dict[str, pa.Array]:
        if field.name not in self._corrections:
            return details
        ids, *columns = map(texts, zip(*self._corrections[field.name], strict=True))
        said, value, token = (column.take(pc.index_in(entities, ids)) for column in columns)
        applies = pc.and_(value.is_valid(), pc.equal(pc.fill_null(said, ""), pc.fill_null(details["value"], "")))
        return {
            name: pc.if_else(applies, {"value": value, "token": token}.get(name), column)
            for name, column in details.items()
        }
