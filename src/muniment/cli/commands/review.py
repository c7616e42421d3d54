"""`review`: what waits for a person."""

from collections.abc import Iterator
from typing import Any

from muniment import Project
from muniment.cli.commands.status import by_state, troubles
from muniment.cli.options import limit
from muniment.cli.phrases import decision_in_words, held_lines, some_names
from muniment.cli.shell import command
from muniment.cli.text import more
from muniment.explain import words
from muniment.explain.words import clipped
from muniment.model.answers import RecordInfo
from muniment.model.reports import Pending


def _review_lines(result: Pending) -> Iterator[str]:
    listed = {item.source for item in result.held}
    others = [one for one in result.ailing if one.state != "held" or one.name not in listed]
    counts = f"{len(result.held):,} held, {len(result.lapsed):,} lapsed, {len(result.unassigned):,} unassigned"
    if others:
        counts += f"; {by_state(others)}"
    yield counts
    yield from held_lines(result.held)
    yield from troubles(others)
    for item in result.lapsed:
        yield ""
        if item.entity:
            yield f"LAPSED  {item.entity} {item.field} = {item.value}: {item.why}"
        else:
            yield f"LAPSED  {item.why}"
        yield f"  {decision_in_words(item.decision)}"
    if result.unassigned:
        yield ""
    for record in result.unassigned:
        yield f"UNASSIGNED  {_without_entity(record)}"
    if count := sum(result.unmatched_by_reason.values()):
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in result.unmatched_by_reason.items())
        yield from ("", f"Unmatched by place or address: {reasons}")
        yield from (f"  {_without_entity(record)}" for record in result.unmatched)
        yield from more(len(result.unmatched), count)


def _without_entity(record: RecordInfo) -> str:
    said = words.UNMATCHED[str(record.reason)].format(entity=record.entity, candidates=some_names(record.candidates))
    if record.located:
        said += f"  ({clipped(record.located, 60)})"
    if record.field:
        return f"{record.source}:{record.key} has no {record.field}: it {said}"
    return f"{record.source}:{record.key} {said}"


@command(_review_lines, examples=["review --json"])
@limit
def review(project: Project, **options: Any) -> Pending:
    """Held publications, lapsed decisions, and records without an entity."""
    return project.review(**options)
