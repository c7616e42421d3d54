"""`diff`, of runs and of releases, for a terminal and as Markdown. `build --plan` shows a diff of runs too."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import click
from msgspec.structs import asdict, astuple

from muniment import Project
from muniment.cli import complete
from muniment.cli.markdown import MOST_ROWS, Section, bullets, code, code_names, code_value, document, prose, table
from muniment.cli.options import limit, trust
from muniment.cli.phrases import entity_of
from muniment.cli.shell import command
from muniment.cli.text import grid, more
from muniment.explain.words import clipped
from muniment.model.answers import Change, Diff
from muniment.model.comparisons import CellCounts, ColumnChange, Content, ListedRecord, ReleaseDiff
from muniment.model.stamps import DRIFT_ADVICE
from muniment.model.withheld import WITHHELD
from muniment.support.errors import counted, some

CELL_KINDS = CellCounts.__struct_fields__
_CELLS_SHOWN, _FIELDS_SHOWN, _COLUMNS_SHOWN = 3, 4, 6
Quote = Callable[[str], str]
"""How published text is set off from our own."""
_short = partial(code, length=40)


def changes_lines(found: Diff, *, plan: bool = False) -> Iterator[str]:
    """What changed between two runs or, with `plan`, what would."""
    counts = f"{counted(found.values, 'value')}, and the token alone of {found.tokens_only:,} more"
    if plan:
        yield f"This would change {counts}."
    else:
        yield f"Changed from run {found.before} to run {found.after}: {counts}."
    if not found.by_field:
        return
    fields = []
    for name, item in found.by_field.items():
        follows = f"follows {', '.join(item.derived_from)}" if item.derived_from else None
        fields.append([name, item.values, item.tokens_only, follows])
    yield from ("", *grid([["cause", "values", "token only"], *_causes(found)], "  "))
    if "drift" in found.by_cause:
        yield from ("", DRIFT_ADVICE)
    yield from ("", *grid([["field", "values", "token only", None], *fields], "  "))
    if plan:
        samples = [[entity_of(c), c.field, _moved(c)] for c in found.changes if c.kind == "value"]
        if samples:
            yield from ("", *grid(samples, "  "))
        return
    for change in found.changes:
        yield from ("", f"{entity_of(change)}  {change.field}  {_moved(change)}  ({', '.join(change.causes)})")
        sides = (("was", change.before), ("now", change.after))
        yield from grid([[label, side.source, side.published, side.token] for label, side in sides if side.token], "  ")
    yield from more(len(found.changes), found.values + found.tokens_only)


def _causes(found: Diff) -> list[list[str | int]]:
    """For each cause, how many values it changed, and how many tokens alone."""
    rows: list[list[str | int]] = []
    for cause, total in found.by_cause.items():
        values = found.values_by_cause.get(cause, 0)
        rows.append([cause, values, total - values])
    return rows


def _moved(change: Change) -> str:
    before, after = clipped(change.before.value), clipped(change.after.value)
    if change.kind == "value":
        return f"{before} → {after}"
    if change.after.token == WITHHELD:
        return f"{after}, and may have changed"
    return f"{after}, token only"


def extent(found: Diff) -> str:
    """How many values and tokens changed, for a headline."""
    if not found.tokens_only:
        return counted(found.values, "value")
    return f"{counted(found.values, 'value')}, and the token alone of {found.tokens_only:,} more"


def changes_sections(found: Diff, *, most: int | None = None) -> list[Section]:
    """The changes by field and by cause, and at `most` so many samples."""
    fields: list[list[str | int]] = [
        [code(name), item.values, item.tokens_only, code_names(item.derived_from)]
        for name, item in found.by_field.items()
    ]
    changes = [change for change in found.changes if change.kind == "value"]
    if most is not None:
        # Each field's first sample is kept before any field's second.
        ranks = [rank for _, own in groupby(changes, attrgetter("entity_kind", "field")) for rank, _ in enumerate(own)]
        kept = sorted(range(len(changes)), key=ranks.__getitem__)[:most]
        changes = [changes[index] for index in sorted(kept)]
    samples = [
        [code(entity_of(c)), code(c.field), code_value(c.before.value), code_value(c.after.value), ", ".join(c.causes)]
        for c in changes
    ]
    return [
        table("By field", ["Field", "Values", "Token only", "Follows"], fields),
        table("By cause", ["Cause", "Values", "Token only"], _causes(found)),
        table("Samples", ["Entity", "Field", "Before", "After", "Cause"], samples, total=found.values),
    ]


def _releases_lines(found: ReleaseDiff) -> Iterator[str]:
    yield f"Records of {found.source}: {_tally(found)}."
    sides = (("from", found.before), ("to", found.after))
    rows = []
    for word, side in sides:
        size = counted(side.rows, "row")
        if side.quarantined_rows:
            size += f", {side.quarantined_rows:,} in quarantine"
        rows.append([word, side.capture, side.date, side.name, side.status, size])
    yield from grid(rows, "  ")
    for _, side in sides:
        if side.held_because:
            yield from ("", f"HELD  {side.capture}", *(f"  - {reason}" for reason in side.held_because))
    if moved := _columns(found):
        listed = [[what, column.name, ", ".join(column.fields)] for what, column in moved]
        yield from ("", *grid([["column", "name", "read by"], *listed], "  "))
    if found.by_field:
        counts = [[field, *astuple(own)] for field, own in found.by_field.items()]
        yield from ("", *grid([["field", *CELL_KINDS], *counts], "  "))
    if found.changes:
        changes = [[c.key, c.field, f"{_contents(c.before)} → {_contents(c.after)}"] for c in found.changes]
        yield from ("", *grid(changes, "  "), *more(len(changes), _cells_changed(found)))
    if found.records:
        records = [[_spaced(record.kind), record.key, _summary(record)] for record in found.records]
        yield from ("", *grid(records, "  "), *more(len(records), _records_to_list(found)))
    if said := list(_remarks(found)):
        yield from ("", *said)


def _releases_markdown(found: ReleaseDiff) -> Iterator[str]:
    sides = {"From": found.before, "To": found.after}
    releases: list[list[str | int]] = [
        [word, code(side.capture), side.date, code(side.name), side.status, side.rows, side.quarantined_rows]
        for word, side in sides.items()
    ]
    held = [f"{code(side.capture)}: {prose(reason)}" for side in sides.values() for reason in side.held_because]
    columns = [[code(one.name), what, code_names(one.fields)] for what, one in _columns(found)]
    fields = [[code(field), *astuple(counts)] for field, counts in found.by_field.items()]
    contents = partial(_contents, quote=code, say=prose)
    changes = [[code(c.key), code(c.field), contents(c.before), contents(c.after)] for c in found.changes]
    records = [[code(record.key), _spaced(record.kind), _summary(record, _short)] for record in found.records]
    sections = [
        table("Releases", ["", "Release", "Date", "File", "Status", "Rows", "In quarantine"], releases),
        bullets("Held", held, most=MOST_ROWS),
        bullets("Notes", [prose(remark) for remark in _remarks(found)]),
        table("Columns", ["Column", "Change", "Read by"], columns, most=MOST_ROWS),
        table("By field", ["Field", *(kind.capitalize() for kind in CELL_KINDS)], fields),
        table("Changed cells", ["Key", "Field", "Before", "After"], changes, total=_cells_changed(found)),
        table("Records", ["Key", "Change", "Values"], records, total=_records_to_list(found)),
    ]
    return document([f"## Records of {code(found.source)}: {_tally(found)}"], sections)


def _cut(text: str) -> str:
    return clipped(text, 40)


def _spaced(kind: str) -> str:
    return kind.replace("_", " ")


def _tally(found: ReleaseDiff) -> str:
    """Such as "3 added, 1 gone, 0 changed, 96 unchanged"."""
    always = ("added", "gone" if found.after.complete else "absent", "changed", "unchanged")
    counts = asdict(found.counts)
    return ", ".join(f"{count:,} {_spaced(kind)}" for kind, count in counts.items() if count or kind in always)


def _remarks(found: ReleaseDiff) -> Iterator[str]:
    yield from found.notes
    if found.regrouped:
        yield f"Of the changed records, {found.regrouped:,} have the same values, but in more, fewer or other rows."
    if names := found.unmapped_columns:
        yield f"Not compared, since no rule reads them: {some(names, _COLUMNS_SHOWN, ', ')}"


def _contents(cells: Sequence[Content], quote: Quote = _cut, say: Quote = str) -> str:
    """One side of a change. `say` writes a reason."""
    said = []
    for cell in cells:
        if cell.reason:
            said.append(f"{quote(cell.raw or '')} (in quarantine: {say(clipped(cell.reason, 120))})")
        elif cell.value:
            said.append(quote(cell.value))
        else:
            said.append("(blank)")
    return some(said, _CELLS_SHOWN, "; ")


def _summary(record: ListedRecord, quote: Quote = _cut) -> str:
    """Enough of its values to know it by."""
    said = [
        f"{quote(field)} = {some(list(map(quote, values)), _CELLS_SHOWN, '; ')}"
        for field, values in record.values.items()
    ]
    return some(said, _FIELDS_SHOWN, ", ")


def _columns(found: ReleaseDiff) -> list[tuple[str, ColumnChange]]:
    return [*(("gone", one) for one in found.columns_gone), *(("new", one) for one in found.columns_added)]


def _cells_changed(found: ReleaseDiff) -> int:
    return sum(counts.total for counts in found.by_field.values())


def _records_to_list(found: ReleaseDiff) -> int:
    return sum(astuple(found.counts)) - found.counts.changed - found.counts.unchanged + found.regrouped


def _diff_lines(found: Diff | ReleaseDiff) -> Iterator[str]:
    if isinstance(found, ReleaseDiff):
        return _releases_lines(found)
    return changes_lines(found)


def _diff_markdown(found: Diff | ReleaseDiff) -> Iterator[str]:
    if isinstance(found, ReleaseDiff):
        return _releases_markdown(found)
    return document(
        [f"## Changed from run {found.before} to run {found.after}: {extent(found)}"], changes_sections(found)
    )


def _of_numbered_runs(given: Mapping[str, Any]) -> bool:
    """Anything else may name a release, and reading one needs NumPy. Six digits may start an address."""
    return all(re.fullmatch("[0-9]{0,5}", given[side] or "") for side in ("before", "after"))


@command(
    _diff_lines,
    formats={"markdown": _diff_markdown},
    quick=_of_numbered_runs,
    kinds=True,
    examples=["diff 1 4", "diff assessor@2024-01-15 assessor@2025-01-14", "diff assessor --format markdown"],
)
@click.argument("before", metavar="[RUN|RELEASE", required=False, shell_complete=complete.sources)
@click.argument("after", metavar="[RUN|RELEASE]]", required=False, shell_complete=complete.sources)
@limit
@trust
def diff(project: Project, **options: Any) -> Diff | ReleaseDiff:
    """What changed between two runs, or two releases of a source.

    Of runs: each value that changed, and whether a source or a rule did it. With one, what that run changed; by
    default, the last run that changed a value or a token. It covers every kind, unless --kind names one.

    Of releases: the records added, gone and changed, and the columns that came or went. With one, even a held one, it
    is compared with the one before it. A release is SOURCE@DATE, SOURCE#NUMBER, an address or a file's name, or SOURCE
    for its newest.
    """
    return project.diff(**options)
