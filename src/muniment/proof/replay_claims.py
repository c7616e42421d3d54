"""Replaying single claims: read the record from the stored bytes, run the stored rule, and make the token anew."""

import random
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build.spool import make_spool
from muniment.build.stamped import stamped_spool
from muniment.model import tokens
from muniment.model.captures import File
from muniment.model.layout import TABLE_SPAN
from muniment.model.reports import Problem
from muniment.model.stamps import INTERIM
from muniment.model.state import Source
from muniment.proof.findings import Findings, Trust
from muniment.proof.inventory import misdescribed, mismeasured
from muniment.proof.quotes import misquotes
from muniment.resolve.claims import Claim, claim_of, context_of
from muniment.resolve.records import record_of
from muniment.resolve.stamped import PagesOfRows
from muniment.resolve.view import StoreView
from muniment.rules.evaluate import Evaluator
from muniment.rules.keys import are_twins
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, raw_columns, raw_name, read_part
from muniment.support.columns import texts, whole
from muniment.support.errors import MunimentError
from muniment.support.work import scratch


def first_claims(blobs: Blobs, source: Source, t: int, part: int, fields: list[str]) -> dict[str, pa.Array]:
    """For each field, the positions in one part at which a claim is first stated."""
    rows = read_part(blobs, source.definition, source.tables[t], t, part, Shape(fields))
    return {field: rows["position"].filter(first_stated(rows, t, field)) for field in fields}


def first_stated(rows: pa.Table, t: int, field: str) -> pa.ChunkedArray:
    """Which of table t's rows state a claim of the field that no earlier row did."""
    stated = pc.fill_null(pc.not_equal(rows[f"{field}.value"], ""), True)
    return pc.and_(stated, pc.equal(rows[f"{field}.origin"], pc.add(rows["position"], t * TABLE_SPAN)))


def sample_claims(view: StoreView, size: int, seed: int | None, sources: Sequence[Source] = ()) -> list[Claim]:
    """Drawn evenly from all that today's rules make of every accepted capture."""
    pools = [
        (source, t, part, field, positions)
        for source in sources or view.sources()
        for t, table in enumerate(source.tables)
        for part in range(len(table.parts))
        for field, positions in first_claims(view.blobs, source, t, part, source.definition.stated).items()
    ]
    starts = [0, *accumulate(len(pool[-1]) for pool in pools)]
    drawn: dict[tuple[str, int, int], list[tuple[str, int]]] = {}
    for number in random.Random(seed).sample(range(starts[-1]), min(size, starts[-1])):
        index = bisect_right(starts, number) - 1
        source, t, part, field, positions = pools[index]
        drawn.setdefault((source.name, t, part), []).append((field, positions[number - starts[index]].as_py()))
    claims = []
    for (name, t, part), wanted in drawn.items():
        source, where = view.source(name), among("position", pa.array([position for _, position in wanted]))
        rows = read_part(
            view.blobs, source.definition, source.tables[t], t, part, Shape.whole(source.definition), where
        )
        records = {row["position"]: record_of(row) for row in rows.to_pylist()}
        claims += [claim_of(source, records[position], field) for field, position in wanted]
    return claims


def replay_claims(blobs: Blobs, claims: Sequence[Claim], trust: Trust, *, sparse: bool = False) -> Findings:
    """A claim is reproduced only if all of its inputs are.

    `sparse` blobs are a bundle's: they have only the pages that these claims are on, and no tables.
    """
    findings = Findings()
    every = {claim.token: claim for top in claims for claim in _with_inputs(top)}
    groups: dict[tuple[int, int], list[Claim]] = {}
    skipped: set[str] = set()
    for claim in every.values():
        if claim.source and findings.untrusted(claim.source, trust, [claim.field]):
            skipped.add(claim.token)
        elif claim.source and claim.record and not claim.inputs:
            groups.setdefault((id(claim.source), claim.first_stated[0]), []).append(claim)
    wrong: dict[str, str] = {}
    for (_, t), group in groups.items():
        assert group[0].source
        findings.note_retired(group[0].source, t)
        findings.failures += misdescribed(group[0].source)
        try:
            if group[0].source.definition.stamped:
                wrong |= dict(_from_declarations(blobs, group[0].source, t, group, findings, sparse))
            else:
                wrong |= dict(_from_bytes(blobs, group[0].source, t, group, sparse))
        except MunimentError as error:
            wrong |= dict.fromkeys((claim.token for claim in group), error.problem)
    for claim in every.values():
        if (claim.inputs or claim.decision) and (problem := _from_inputs(blobs, claim)):
            wrong[claim.token] = problem
    for top in claims:
        chain = list(_with_inputs(top))
        if problem := next((wrong[claim.token] for claim in chain if claim.token in wrong), None):
            findings.failures.append(Problem(top.token, problem))
        elif any(claim.decision for claim in chain):
            findings.attested += 1
        elif top.declared:
            findings.declared += 1
        elif not skipped.intersection(claim.token for claim in chain):
            findings.reproduced += 1
    return findings


def _with_inputs(claim: Claim) -> Iterator[Claim]:
    for item in claim.inputs:
        yield from _with_inputs(item)
    yield claim


def _with_claimed_numbers(rows: pa.Table, claims: Sequence[Claim]) -> pa.Table:
    """Which of several identical rows a record is shows only in the whole capture."""
    claimed = {tokens.parse(claim.token).position: claim.record.key for claim in claims if claim.record}
    keys = []
    for position, key in zip(rows["position"].to_pylist(), rows["key"].to_pylist(), strict=True):
        keys.append(claimed[position] if are_twins(key, claimed.get(position, "")) else key)
    return rows.set_column(rows.column_names.index("key"), "key", texts(keys))


def _from_bytes(
    blobs: Blobs, source: Source, t: int, claims: Sequence[Claim], sparse: bool
) -> Iterator[tuple[str, str]]:
    definition, capture, table = source.definition, source.capture_of(t), source.tables[t]
    positions = pa.array([tokens.parse(claim.token).position for claim in claims])
    with scratch() as folder:
        listed = blobs.get_json(capture.address, list[File]) if sparse and capture.listed else []
        only = {file.address for file in listed if blobs.exists(file.address)}
        if len(only) < len(listed):  # how a source writes its dates shows only in the whole of it
            definition = replace(definition, match=replace(definition.match, effective=None, confidence=None))
        parts = make_spool(blobs, definition, capture, folder, recorded=table, only=only or None).parts
        found = [part.filter(pc.is_in(part["position"], positions)) for part in parts]
    rows = pa.concat_tables(found) if found else None
    if rows and definition.match.by_row and len(only) < len(listed):
        rows = _with_claimed_numbers(rows, claims)
    named = (
        dict(zip(rows["position"].to_pylist(), pc.coalesce(rows["entity"], rows["key"]).to_pylist(), strict=True))
        if rows
        else {}
    )
    for field in {claim.field for claim in claims}:
        made: dict[int, tuple[str, str]] = {}
        if rows:
            raw = [whole(rows[name]) for name in raw_columns(definition, field)]
            values = (
                Evaluator(blobs, definition.fields[field], Replies(blobs, source.replies))
                .run(raw, len(rows), table.columns[field].convention)
                .values
            )
            prefix, context = tokens.prefix_of(capture.address), context_of(source, t, field)
            for position, *items in zip(
                *(column.to_pylist() for column in (rows["position"], rows["key"], *raw, values)), strict=True
            ):
                made[position] = items[-1], tokens.make(prefix, position, context, items)
        for claim in (claim for claim in claims if claim.field == field):
            value, token = made.get(tokens.parse(claim.token).position, ("", ""))
            if token != claim.token:
                other = f'"{value}", not "{claim.value}"' if value != claim.value else "another key or raw text"
                yield claim.token, f"For {field}, the bytes of {capture.name} give {other}."
            elif (
                claim.record
                and claim.record.t == t
                and not definition.match.via
                and claim.record.entity != named.get(claim.record.position, claim.record.entity)
            ):
                yield (
                    claim.token,
                    f"In the bytes of {capture.name}, its record is about {named[claim.record.position]}.",
                )


def _from_declarations(
    blobs: Blobs, source: Source, t: int, claims: Sequence[Claim], findings: Findings, sparse: bool
) -> Iterator[tuple[str, str]]:
    """A worker's code is never run. That leaves whether it said this, and whether the bytes say what it quoted."""
    declared, definition = source.capture_of(t).stamps, source.definition
    assert declared
    positions = pa.array([tokens.parse(claim.token).position for claim in claims])
    for claim, position in zip(claims, positions.to_pylist(), strict=True) if sparse else ():
        cells = (
            {name: [text] for name, text in claim.record.cells.items() if name.startswith("raw.")}
            if claim.record
            else {}
        )
        problems = misquotes(blobs, source, t, pa.table({"position": [position]} | cells), [claim.field], findings)
        yield from ((claim.token, problem) for problem in problems.values())
    if sparse:
        return
    with scratch() as folder:
        parts = stamped_spool(blobs, definition, declared, folder).parts
        rows = pa.concat_tables(part.filter(pc.is_in(part["position"], positions)) for part in parts)
    said, pages = {row["position"]: row for row in rows.to_pylist()}, PagesOfRows(blobs, source)
    misquoted = misquotes(blobs, source, t, rows, sorted({claim.field for claim in claims}), findings)
    for claim, position in zip(claims, positions.to_pylist(), strict=True):
        assert claim.mapping and claim.record
        row, names = said.get(position), raw_columns(definition, claim.field)
        names = [raw_name(definition.attributes.index(INTERIM)), *names[2:]] if claim.interim else names
        context = pages.context(t * TABLE_SPAN + position, claim.mapping)
        if (
            not row
            or claim.record.cells[f"{claim.field}.context"] != context
            or any(row[name] != claim.record.cells[name] for name in ("key", *names))
        ):
            yield claim.token, f"For {claim.field}, the worker declared something else."
        elif problem := misquoted.get((claim.field, position)):
            yield claim.token, problem


def _from_inputs(blobs: Blobs, claim: Claim) -> str | None:
    """Its token was made from its value and its inputs' tokens, so the value is what is left to check."""
    if claim.decision:
        damaged = [file.name for file in claim.decision.evidence if blobs.problem(file.address)]
        return f"Its evidence, {damaged[0]}, is damaged or missing." if damaged else None
    assert claim.mapping
    value = Evaluator(blobs, claim.mapping).run([texts([item.value]) for item in claim.inputs], 1).values[0].as_py()
    if value != claim.value:
        return f'For {claim.field}, its inputs give "{value}", not "{claim.value}".'
    return next((problem.problem for problem in mismeasured([claim.mapping])), None)
