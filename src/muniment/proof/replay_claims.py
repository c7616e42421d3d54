"""Replaying single claims of any kind, with their inputs, and drawing a sample of them."""

import random
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import TABLE_SPAN
from muniment.model.reports import Problem
from muniment.model.source_traits import DECLARED, READ, SourceTraits
from muniment.model.state import Source
from muniment.proof.findings import Findings, Trust
from muniment.proof.inventory import misdescribed, mismeasured
from muniment.proof.replay_declared import DeclaredReplayer
from muniment.proof.replay_matches import mismatch
from muniment.proof.replay_read import ReadReplayer
from muniment.proof.replayer import Replayer
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.entities import aggregate_of
from muniment.resolve.records import record_of
from muniment.resolve.view import StoreView
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, read_part
from muniment.support.columns import texts
from muniment.support.errors import MunimentError

_REPLAYERS: dict[SourceTraits, type[Replayer]] = {READ: ReadReplayer, DECLARED: DeclaredReplayer}


def replayer_of(blobs: Blobs, source: Source, findings: Findings, trust: Trust) -> Replayer:
    """The way in which this source's claims are held to their evidence."""
    return _REPLAYERS[source.definition.traits](blobs, source, findings, trust)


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
    pools = []
    for source in sources or view.every_source():
        for t, table in enumerate(source.tables):
            for part in range(len(table.parts)):
                by_field = first_claims(view.blobs, source, t, part, source.definition.stated)
                pools += [(source, t, part, field, positions) for field, positions in by_field.items()]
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

    `sparse` blobs are a bundle's: they have no tables, and at most the files or pages that these claims are on.
    """
    findings = Findings()
    every = {claim.token: claim for top in claims for claim in top.with_inputs()}
    groups: dict[tuple[int, int], list[Claim]] = {}
    skipped: set[str] = set()
    for claim in every.values():
        if claim.source and findings.untrusted(claim.source, trust, [claim.field]):
            skipped.add(claim.token)
        elif claim.source and claim.record and not claim.inputs:
            groups.setdefault((id(claim.source), claim.first_stated[0]), []).append(claim)
    wrong: dict[str, str] = {}
    remade: set[str] = set()
    for (_, t), group in groups.items():
        assert group[0].source
        findings.note_retired(group[0].source, t)
        if not sparse:
            findings.failures += misdescribed(group[0].source)
        replayer = replayer_of(blobs, group[0].source, findings, trust)
        try:
            wrong |= replayer.check_claims(t, group, sparse=sparse)
            remade |= replayer.remade_tokens
        except MunimentError as error:
            wrong |= dict.fromkeys((claim.token for claim in group), error.problem)
    for claim in every.values():
        if (claim.inputs or not claim.source) and (problem := _from_inputs(blobs, claim)):
            wrong[claim.token] = problem
    for top in claims:
        chain = top.with_inputs()
        if problem := next((wrong[claim.token] for claim in chain if claim.token in wrong), None):
            findings.failures.append(Problem(top.token, problem))
        elif any(claim.decision for claim in chain):
            findings.attested += 1
        elif any(claim.source and claim.declared and claim.token not in remade for claim in chain):
            findings.declared += 1
        elif not skipped.intersection(claim.token for claim in chain):
            findings.reproduced += 1
    return findings


def _from_inputs(blobs: Blobs, claim: Claim) -> str | None:
    """Its token was made from its value and its inputs' tokens, so the value is what is left to check."""
    if claim.decision:
        damaged = [file.name for file in claim.decision.files() if blobs.problem(file.address)]
        return f"Its evidence, {damaged[0]}, is damaged or missing." if damaged else None
    assert claim.mapping
    if claim.mapping.rule.over:
        value = aggregate_of(blobs, claim.mapping, claim.members).cells.values[0].as_py()
    elif via := claim.mapping.rule.via:
        if problem := mismatch(claim, via):
            return problem
        value = claim.value
    elif claim.mapping.rule.copies:
        value = claim.inputs[-1].value
    else:
        value = Evaluator(blobs, claim.mapping).run([texts([item.value]) for item in claim.inputs], 1).values[0].as_py()
    if value != claim.value:
        return f'For {claim.field}, its inputs give "{value}", not "{claim.value}".'
    return next((problem.problem for problem in mismeasured([claim.mapping])), None)
