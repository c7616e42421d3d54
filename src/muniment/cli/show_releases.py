"""Two releases of a source compared, as lines of text. The wording is shared with Markdown."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict, astuple

from muniment.cli.shell import counted, grid, more
from muniment.explain.words import clipped
from muniment.model.comparisons import CellCounts, ColumnChange, Content, ListedRecord, ReleaseDiff

CELL_KINDS = CellCounts.__struct_fields__
_CELLS_SHOWN, _FIELDS_SHOWN, _COLUMNS_SHOWN = 3, 4, 6
Quote = Callable[[str], str]
"""How published text is set off from our own."""


def _cut(text: str) -> str:
    return clipped(text, 40)


def in_words(kind: str) -> str:
    return kind.replace("_", " ")


def tally(found: ReleaseDiff) -> str:
    """Such as "3 added, 1 gone, 0 changed, 96 unchanged"."""
    always = ("added", "gone" if found.after.complete else "absent", "changed", "unchanged")
    counts = asdict(found.counts)
    return ", ".join(f"{count:,} {in_words(kind)}" for kind, count in counts.items() if count or kind in always)


def remarks(found: ReleaseDiff) -> Iterator[str]:
    yield from found.notes
    if found.regrouped:
        yield f"Of the changed records, {found.regrouped:,} have the same values, but in more, fewer or other rows."
    if names := found.unmapped_columns:
        yield f"Not compared, since no rule reads them: {some(names, _COLUMNS_SHOWN, ', ')}"


def some(texts: Sequence[str], most: int, separator: str) -> str:
    rest = f" and {len(texts) - most:,} more" if texts[most:] else ""
    return separator.join(texts[:most]) + rest


def contents(cells: Sequence[Content], quote: Quote = _cut, say: Quote = str) -> str:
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


def summary(record: ListedRecord, quote: Quote = _cut) -> str:
    """Enough of its values to know it by."""
    said = [
        f"{quote(field)} = {some(list(map(quote, values)), _CELLS_SHOWN, '; ')}"
        for field, values in record.values.items()
    ]
    return some(said, _FIELDS_SHOWN, ", ")


def columns(found: ReleaseDiff) -> list[tuple[str, ColumnChange]]:
    return [*(("gone", one) for one in found.columns_gone), *(("new", one) for one in found.columns_added)]


def cells_changed(found: ReleaseDiff) -> int:
    return sum(counts.total for counts in found.by_field.values())


def records_to_list(found: ReleaseDiff) -> int:
    return sum(astuple(found.counts)) - found.counts.changed - found.counts.unchanged + found.regrouped


def diff(found: ReleaseDiff) -> Iterator[str]:
    yield f"Records of {found.source}: {tally(found)}."
    sides = (("from", found.before), ("to", found.after))
    rows = []
    for word, side in sides:
        set_aside = f", {side.quarantined_rows:,} in quarantine" if side.quarantined_rows else ""
        rows.append([word, side.capture, side.date, side.name, side.status, counted(side.rows, "row") + set_aside])
    yield from grid(rows, "  ")
    for _, side in sides:
        if side.held_because:
            yield from ("", f"HELD  {side.capture}", *(f"  - {reason}" for reason in side.held_because))
    if moved := columns(found):
        listed = [[what, column.name, ", ".join(column.fields)] for what, column in moved]
        yield from ("", *grid([["column", "name", "read by"], *listed], "  "))
    if found.by_field:
        counts = [[field, *astuple(own)] for field, own in found.by_field.items()]
        yield from ("", *grid([["field", *CELL_KINDS], *counts], "  "))
    if found.changes:
        changes = [[c.key, c.field, f"{contents(c.before)} → {contents(c.after)}"] for c in found.changes]
        yield from ("", *grid(changes, "  "), *more(len(changes), cells_changed(found)))
    if found.records:
        records = [[in_words(record.kind), record.key, summary(record)] for record in found.records]
        yield from ("", *grid(records, "  "), *more(len(records), records_to_list(found)))
    if said := list(remarks(found)):
        yield from ("", *said)
