"""The audit: follow delivered values to their claims, and those claims, by replay, to the bytes."""

import random
from collections.abc import Iterator, Sequence
from math import sqrt
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from muniment.columns import blanks
from muniment.deliver.export import as_written
from muniment.deliver.typed import delivered, text_schema
from muniment.engine import Database
from muniment.errors import InputError, MunimentError, suggest
from muniment.model.names import find_column
from muniment.model.reports import Audited, Completeness, Problem
from muniment.model.rules import NUMERIC
from muniment.model.state import ReadOptions
from muniment.proof.findings import Trust
from muniment.proof.replay_claims import replay_claims
from muniment.proof.replay_tables import TableReplay
from muniment.read.reading import open_reading
from muniment.resolve.claim_sql import claims_ever
from muniment.resolve.find import find_claim
from muniment.resolve.moment import Moment
from muniment.rules import types
from muniment.sql import literal, quoted
from muniment.work import Progress, scratch

_Z = 1.959964
_SHOWN = 100
_CORRECTIONS, _ACROSS, _UNKNOWN = "(corrections)", "(across records)", "(unknown)"


def audit(
    moment: Moment,
    file: Path | None,
    fields: Sequence[str],
    sample: int | None,
    seed: int | None,
    minimum: float,
    trust: Trust,
    progress: Progress,
) -> Audited:
    with Database() as db, scratch() as folder:
        rows = _from_file(moment, file, fields, folder) if file else delivered(moment, fields, text_schema(fields))
        db.rows(f"CREATE TEMP TABLE delivery AS FROM {db.stream(text_schema(fields), lambda: rows)}")
        population = _draw(db, fields, sample, seed)
        _find_claims(db, moment, fields)
        sources = {name for (name,) in db.rows("SELECT DISTINCT source FROM cells")}
        needed = {
            name for past in moment.revisions() for name in past.closure(*(f for f in fields if f in past.fields))
        }
        replay = TableReplay(moment, folder, trust, progress)
        replay.run(lambda source: list(needed) if source.name in sources or _ACROSS in sources else [])
        _mark_unproven(db, moment, replay)
        _follow_singly(db, moment, trust, replay)
        return _report(db, moment, fields, population, seed, minimum, replay)


def _from_file(moment: Moment, path: Path, fields: Sequence[str], folder: Path) -> Iterator[pa.Table]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "Name a file that `muniment export` wrote.")
    schema = text_schema(fields)
    reading = open_reading(path, path.name, ReadOptions(), schema.names, folder)
    found = {
        name: reading.columns[index]
        for name in schema.names
        if (index := find_column((name,), reading.columns)) is not None
    }
    for name in ("jurisdiction", "entity"):
        if name not in found and reading.columns:
            raise InputError(
                f'{path.name} has no column "{name}", so it is not an export.', suggest(name, reading.columns)
            )
    for batch in reading.batches(list(found.values())):
        cells = dict.fromkeys(schema.names, blanks(len(batch.positions))) | dict(zip(found, batch.cells, strict=True))
        for name in ("jurisdiction", "entity", *fields):
            field = moment.fields[name] if name in fields else None
            if field and field.type != "text":
                # A spreadsheet may write 43650 as 43650.00; a cell that is no value at all is kept, and fails.
                parsed = types.parse(
                    cells[name],
                    field.type,
                    "point" if field.type in NUMERIC else None,
                    None if field.type in NUMERIC else "%Y-%m-%d",
                    field.unit,
                )
                cells[name] = pc.if_else(parsed.reasons.is_valid(), cells[name], parsed.values)
            elif reading.reader.startswith("delimited"):
                cells[name] = as_written(cells[name])
        yield pa.table(cells, schema=schema)


def _draw(db: Database, fields: Sequence[str], sample: int | None, seed: int | None) -> int:
    """Make `cells`, a row for each cell of the sample. Returns how many there were to draw from."""
    [(rows,)] = db.rows("SELECT count(*) FROM delivery")
    population = int(rows) * len(fields)
    selects = [
        f"""SELECT rowid * {len(fields)} + {index} AS n, jurisdiction, entity, {literal(field)} AS field,
        nullif({quoted(field)}, '') AS value, {quoted(f"{field}_token")} AS token FROM delivery"""
        for index, field in enumerate(fields)
    ] or ["SELECT 0 AS n, jurisdiction, entity, '' AS field, '' AS value, '' AS token FROM delivery WHERE false"]
    chosen = ""
    if sample is not None and sample < population:
        numbers = pa.array(random.Random(seed).sample(range(population), sample), pa.int64())
        chosen = f"SEMI JOIN {db.name(pa.table({'n': numbers}))} USING (n)"
    db.rows(f"CREATE TEMP TABLE drawn AS FROM ({' UNION ALL '.join(selects)}) {chosen}")
    return population


def _find_claims(db: Database, moment: Moment, fields: Sequence[str]) -> None:
    """Give each populated cell its claim's source and capture, or the problem that it has."""
    claims = claims_ever(db, moment, lambda _, field: "true" if field in fields else None, every_row=True)
    numeric = ", ".join(literal(name) for name in fields if moment.fields[name].type in NUMERIC) or "NULL"
    times = ", ".join(literal(name) for name in fields if moment.fields[name].type == "timestamp") or "NULL"
    plain = f"CASE WHEN d.field IN ({numeric}) AND '.' IN {{0}} THEN rtrim(rtrim({{0}}, '0'), '.') WHEN d.field IN ({times}) THEN rtrim({{0}}, 'Z') ELSE {{0}} END"
    db.rows(
        f"""CREATE TEMP TABLE cells AS SELECT d.*, {plain.replace("{0}", "d.value")} AS plain, any_value(c.source) AS source,
            any_value(c.key) AS key, any_value(c.capture) AS capture, list(DISTINCT c.entity) AS named,
            CASE WHEN d.value IS NULL THEN NULL
                WHEN count(c.token) = 0 THEN 'its token names no claim of this field'
                WHEN NOT bool_or({plain.replace("{0}", "c.value")} = {plain.replace("{0}", "d.value")}) THEN 'its token says "' || any_value(c.value) || '"'
                WHEN NOT bool_or(c.jurisdiction = d.jurisdiction AND c.entity = d.entity) THEN 'its token belongs to another entity'
            END AS problem
        FROM drawn d LEFT JOIN {claims} c ON c.token = d.token AND c.field = d.field
        GROUP BY d.n, d.jurisdiction, d.entity, d.field, d.value, d.token"""
    )
    db.rows(
        f"UPDATE cells SET source = if(token LIKE '%x-%', '{_ACROSS}', '{_CORRECTIONS}') WHERE token SIMILAR TO 'lin:\\w+-\\d+[xc]-\\w+' AND value IS NOT NULL"
    )
    pasts = list(moment.revisions()) if moment.state.decisions else []
    strays = (
        db.rows("SELECT n, jurisdiction, entity, source, key, named FROM cells WHERE problem LIKE '%another entity'")
        if pasts
        else []
    )
    dates = {
        moment.as_of,
        "0001-01-01",
        *(decision.effective for decision in moment.decisions.all if decision.effective),
    }
    views = [past.on(date).decisions for past in pasts for date in dates] if strays else []
    _clear(
        db,
        [
            n
            for n, here, entity, source, key, named in strays
            if moment.source(source).definition.jurisdiction == here
            and any(view.attach(source, here, key, own) == entity for view in views for own in named)
        ],
    )


def _clear(db: Database, numbers: Sequence[int]) -> None:
    db.rows(
        f"UPDATE cells SET problem = NULL WHERE n IN (FROM {db.name(pa.table({'n': pa.array(numbers, pa.int64())}))})"
    )


def _mark_unproven(db: Database, moment: Moment, replay: TableReplay) -> None:
    """A derived claim's inputs may come from earlier captures, so any failure of theirs counts against it."""
    for source, capture, field in replay.unproven:
        derived = [
            name
            for past in moment.revisions()
            for one in past.sources(withdrawn=True)
            if one.name == source
            for name in one.definition.fields
            if field in one.definition.closure(name)[:-1]
        ]
        db.rows(
            f"""UPDATE cells SET problem = 'its claim does not replay from the stored bytes' WHERE problem IS NULL AND source = {literal(source)}
            AND (field = {literal(field)} AND capture = {literal(capture)} OR field IN ({", ".join(map(literal, derived)) or "NULL"}))"""
        )


def _follow_singly(db: Database, moment: Moment, trust: Trust, replay: TableReplay) -> None:
    """Corrections and values derived across records are in no table. Today's are matched in bulk, older ones one by one."""
    fields = [
        name for (name,) in db.rows(f"SELECT DISTINCT field FROM cells WHERE source IN ('{_ACROSS}', '{_CORRECTIONS}')")
    ]
    sound = not replay.unproven and not any(
        moment.blobs.problem(file.address) for d in moment.decisions.all for file in d.evidence
    )
    for field in fields if sound else ():
        today = db.stream(text_schema([field]), lambda field=field: delivered(moment, [field], text_schema([field])))  # type: ignore[misc]
        db.rows(
            f"""UPDATE cells c SET problem = NULL FROM {today} p WHERE c.field = {literal(field)} AND c.source IN ('{_ACROSS}', '{_CORRECTIONS}')
            AND (c.jurisdiction, c.entity, c.token, c.value) = (p.jurisdiction, p.entity, p.{quoted(f"{field}_token")}, p.{quoted(field)})"""
        )
    cleared = []
    for n, here, entity, field, plain, token in db.rows(
        f"SELECT n, jurisdiction, entity, field, plain, token FROM cells WHERE source IN ('{_ACROSS}', '{_CORRECTIONS}') AND problem IS NOT NULL"
    ):
        try:
            found = find_claim(moment, token)
        except MunimentError:
            continue
        value = found.claim.value
        if moment.fields[field].type in (*NUMERIC, "timestamp"):
            value = value.rstrip("0").rstrip(".") if "." in value and "Z" not in value else value.rstrip("Z")
        owners = {past.decisions.survivor(*found.entity) for past in moment.revisions()} | {found.entity.id}
        if (found.entity.jurisdiction, found.claim.field, value) == (here, field, plain) and entity in owners:
            findings = replay_claims(moment.blobs, [found.claim], trust)
            cleared += [n] * (findings.reproduced + findings.attested)
    _clear(db, cleared)


def _report(
    db: Database,
    moment: Moment,
    fields: Sequence[str],
    population: int,
    seed: int | None,
    minimum: float,
    replay: TableReplay,
) -> Audited:
    counts = "count(*), count(value), count(value) FILTER (problem IS NULL)"
    by_field = {
        field: _completeness(*numbers)
        for field, *numbers in db.rows(f"SELECT field, {counts} FROM cells GROUP BY field")
    }
    supplied = {
        name: rest
        for name, _, *rest in db.rows(
            f"SELECT coalesce(source, '{_UNKNOWN}'), {counts} FROM cells WHERE value IS NOT NULL GROUP BY 1"
        )
    }
    sampled = {
        (here, field): count
        for here, field, count in db.rows("SELECT jurisdiction, field, count(*) FROM cells GROUP BY ALL")
    }
    by_source = {}
    for source in moment.sources():
        if could := sum(sampled.get((source.definition.jurisdiction, field), 0) for field in source.definition.fields):
            by_source[source.name] = _completeness(could, *supplied.pop(source.name, (0, 0)))
    by_source |= {name: _completeness(0, *numbers) for name, numbers in sorted(supplied.items())}
    total = _completeness(*db.rows(f"SELECT {counts} FROM cells")[0])
    failures = db.rows(
        f"SELECT jurisdiction || '/' || entity || ' ' || field, problem FROM cells WHERE problem IS NOT NULL ORDER BY n LIMIT {_SHOWN}"
    )
    return Audited(
        *astuple(total),
        total.lineage_completeness is not None and total.lineage_completeness >= minimum,
        population,
        seed,
        by_source[_CORRECTIONS].with_path if _CORRECTIONS in by_source else 0,
        {field: by_field[field] for field in fields if field in by_field},
        by_source,
        [*replay.findings.failures, *(Problem(*row) for row in failures)],
        replay.findings.unchecked,
    )


def _completeness(sampled: int, populated: int, with_path: int) -> Completeness:
    share = with_path / populated if populated else None
    interval = None
    if share is not None:
        centre, spread = (
            share + _Z**2 / (2 * populated),
            _Z * sqrt(share * (1 - share) / populated + _Z**2 / (4 * populated**2)),
        )
        scale = 1 + _Z**2 / populated
        interval = (max(0.0, min(share, (centre - spread) / scale)), min(1.0, max(share, (centre + spread) / scale)))
    return Completeness(sampled, populated, with_path, populated / sampled if sampled else None, share, interval)
