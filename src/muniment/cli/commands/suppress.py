"""The command that withholds what is known of a person."""

from collections.abc import Iterator

from muniment import Project
from muniment.cli.phrases import decided_lines
from muniment.cli.shell import command
from muniment.cli.whom import require_entity_or_table, whom_and_why
from muniment.model.reports import Decided


def _suppressed_lines(result: Decided) -> Iterator[str]:
    yield from decided_lines(result)
    if not result.carriers:
        yield "No recorded delivery, bundle, tileset or backfill has carried it."
        return
    yield from ("", "These went out earlier, and may still hold it:")
    for one in result.carriers:
        recipient = f" for {one.recipient}" if one.recipient else ""
        yield f"  run {one.run}: {one.kind} {one.target}{recipient}. {one.next_step}"


@command(
    _suppressed_lines,
    kinds=True,
    examples=['suppress 01-014 --reason "Request 2025-114"', 'suppress --table requests.csv --reason "March requests"'],
)
@whom_and_why
def suppress(
    project: Project, entity: str | None, fields: tuple[str, ...], reason: str, table: str | None, key: str | None
) -> Decided:
    """Withhold an entity's personal fields everywhere, until this is reverted.

    With FIELDs, it withholds those instead. The evidence stays in the store.
    """
    require_entity_or_table("suppress", entity, table, key)
    if table:
        return project.suppress_table(table, reason=reason, key=key)
    return project.suppress(str(entity), fields, reason=reason)
