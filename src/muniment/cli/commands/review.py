"""`review`: what waits for a person."""

import shlex
from collections.abc import Iterator
from typing import Any

from muniment import Project
from muniment.cli.citations import amended_lines
from muniment.cli.commands.status import by_state, troubles
from muniment.cli.options import limit
from muniment.cli.phrases import decision_in_words, entity_of, held_lines, of_kind, some_names, stale_lines
from muniment.cli.shell import command
from muniment.cli.text import more
from muniment.explain import words
from muniment.explain.words import clipped
from muniment.model.answers import RecordInfo
from muniment.model.reports import Doubt, Pending


def _review_lines(result: Pending) -> Iterator[str]:
    listed = {item.source for item in result.held}
    others = [one for one in result.ailing if one.state != "held" or one.name not in listed]
    counts = f"{len(result.held):,} held, {len(result.lapsed):,} lapsed, {len(result.unassigned):,} unassigned"
    if result.amended_count:
        counts += f", {result.amended_count:,} amended"
    if result.stale_count:
        counts += f", {result.stale_count:,} stale"
    if result.doubt_count:
        counts += f", {result.doubt_count:,} in doubt"
    if result.succeeded:
        counts += f", {len(result.succeeded):,} suppressed that may have changed hands"
    if others:
        counts += f"; {by_state(others)}"
    yield counts
    yield from held_lines(result.held)
    yield from troubles(others)
    for item in result.lapsed:
        yield ""
        if item.entity:
            entity = of_kind(item.decision.entity_kind, item.entity)
            yield f"LAPSED  {entity} {item.field} = {item.value}: {item.why}"
        else:
            yield f"LAPSED  {item.why}"
        yield f"  {decision_in_words(item.decision)}"
    for one in result.succeeded:
        entity = of_kind(one.decision.entity_kind, one.entity)
        yield from ("", f"SUPPRESSED  {entity}: the sources now seem to name someone else in {', '.join(one.fields)}")
        yield f"  {decision_in_words(one.decision)}"
        yield f"  It stays withheld. To end that, revert run {one.decision.run}. To keep it, suppress it again."
    yield from amended_lines(result.amended, result.amended_count)
    for claim in result.stale:
        yield from ("", f"STALE  {entity_of(claim)} {claim.field} = {clipped(claim.value)}, from {claim.source}")
        yield from (f"  {line}" for line in stale_lines(claim.inputs, most=3))
    yield from more(len(result.stale), result.stale_count)
    for doubt in result.doubts:
        yield from _doubt(doubt)
    yield from more(len({(one.source, one.key) for one in result.doubts}), result.doubt_count)
    if result.unassigned:
        yield ""
    for record in result.unassigned:
        yield f"UNASSIGNED  {_without_entity(record)}"
    if count := sum(result.unmatched_by_reason.values()):
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in result.unmatched_by_reason.items())
        yield from ("", f"Unmatched by place or address: {reasons}")
        yield from (f"  {_without_entity(record)}" for record in result.unmatched)
        yield from more(len(result.unmatched), count)
    yield from _dangling(result)


def _doubt(doubt: Doubt) -> Iterator[str]:
    def cells(own: dict[str, str]) -> str:
        return ", ".join(f'{name} = "{clipped(cell, 40)}"' for name, cell in own.items())

    def decision(*words: str) -> str:
        kind = ["--kind", doubt.kind] if doubt.kind else []
        return shlex.join(["muniment", *words, *kind]) + ' --reason "…"'

    entity, record = of_kind(doubt.kind, doubt.entity), f"{doubt.source}:{doubt.key}"
    keep = decision("match", record, doubt.entity)
    yield ""
    if not doubt.earlier_entity:
        yield f"IN DOUBT  {entity} is not in a release that covers its day. It is still counted."
        yield f"  listed as  {cells(doubt.cells)}"
        yield f"  If it was deleted or replaced:  {decision('unmatch', record)}"
        yield f"  If it stands:  {keep}"
        return
    if doubt.merged_in:
        said = "was merged from two records that a release has since listed side by side. One is counted."
        if_one, if_two = keep, f'muniment revert {doubt.merged_in} --reason "…"'
    else:
        said = "may be an earlier one, amended. Both are counted."
        if_one, if_two = decision("merge", doubt.earlier_entity, doubt.entity), keep
    yield f"IN DOUBT  {entity} {said}"
    yield f"  earlier  {cells(doubt.earlier_cells)}"
    yield f"  new      {cells(doubt.cells)}"
    yield f"  If they are one:  {if_one}"
    yield f"  If they are two:  {if_two}"


def _dangling(result: Pending) -> Iterator[str]:
    if not result.dangling_counts:
        return
    total = sum(one.count for one in result.dangling_counts)
    yield from ("", f"References that name nothing: {total:,}")
    for one in result.dangling:
        yield f'  {one.kind} {one.entity}  {one.field} = "{clipped(one.value, 60)}": {one.reason}'
    yield from more(len(result.dangling), total)


def _without_entity(record: RecordInfo) -> str:
    entity = of_kind(record.kind, record.entity)
    said = words.UNMATCHED[str(record.reason)].format(entity=entity, candidates=some_names(record.candidates))
    if record.located:
        said += f"  ({clipped(record.located, 60)})"
    if record.field:
        return f"{record.source}:{record.key} has no {record.field}: it {said}"
    return f"{record.source}:{record.key} {said}"


@command(_review_lines, examples=["review --json"], kinds=True)
@limit
def review(project: Project, **options: Any) -> Pending:
    """Held publications, lapsed decisions, and records or references without an entity."""
    return project.review(**options)
