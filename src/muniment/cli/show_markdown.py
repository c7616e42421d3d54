"""Plans and diffs, as Markdown for a pull request. What needs a person comes first."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from msgspec.structs import astuple

from muniment.cli import show_releases
from muniment.cli.markdown import Section, bullets, code, document, prose, table
from muniment.cli.shell import counted
from muniment.model.answers import Delivered, Diff
from muniment.model.comparisons import ReleaseDiff
from muniment.model.reports import Built, Held

_MOST_ROWS = 50
"""Of a list that --limit does not bound. A comment is read by a person."""
_REASONS_SHOWN, _NAMES_SHOWN = 5, 6
_short = partial(code, length=40)


def built(result: Built) -> Iterator[str]:
    if result.plan:
        headline = f"This would change {_extent(result.plan)}"
        outcome = "This is a plan. Nothing was written."
    elif result.run:
        headline, outcome = f"Recorded as run {result.position}", f"Its id is {code(result.run)}."
    else:
        headline, outcome = "Nothing to do", "Nothing was recorded."
    troubles = [
        (len(result.held), "held"),
        (len(result.deliveries), "delivery to repair" if len(result.deliveries) == 1 else "deliveries to repair"),
        (len(result.warnings), "warning" if len(result.warnings) == 1 else "warnings"),
    ]
    if said := ", ".join(f"{number:,} {what}" for number, what in troubles if number):
        outcome = f"**{said}.** {outcome}"
    if result.passed:
        outcome += f" It passed over {counted(result.passed, 'jurisdiction')}."
    sections = [
        bullets("Held", [_held(item) for item in result.held], most=_MOST_ROWS),
        bullets("Warnings", [prose(warning) for warning in result.warnings], most=_MOST_ROWS),
        _deliveries(result.deliveries),
        *(_changes(result.plan, most=_MOST_ROWS) if result.plan else ()),
        _sources(result),
    ]
    return document([f"## {headline}", "", outcome], sections)


def diff(found: Diff | ReleaseDiff) -> Iterator[str]:
    if isinstance(found, ReleaseDiff):
        return _releases(found)
    return document([f"## Changed from run {found.before} to run {found.after}: {_extent(found)}"], _changes(found))


def _extent(found: Diff) -> str:
    if not found.tokens_only:
        return counted(found.values, "value")
    return f"{counted(found.values, 'value')}, and the token alone of {found.tokens_only:,} more"


def _names(names: Sequence[str]) -> str:
    return show_releases.some([code(name) for name in names], _NAMES_SHOWN, ", ")


def _value(value: str | None) -> str:
    return "(none)" if value is None else code(value)


def _held(item: Held) -> str:
    named = f"{code(item.source)}, {code(item.name)}" if item.name else code(item.source)
    reasons = show_releases.some([prose(reason) for reason in item.reasons], _REASONS_SHOWN, "; ")
    return f"{named}: {reasons}. {prose(item.advice)}"


def _deliveries(deliveries: Sequence[Delivered]) -> Section:
    rows: list[list[str | int]] = []
    for one in deliveries:
        example = ""
        if one.samples:
            cell = one.samples[0]
            example = f"{code(cell.entity)} {code(cell.field)}: {_value(cell.was)} → {_value(cell.now)}"
        target = f"{one.kind} {code(one.target)}"
        if one.superseded_by:
            target += f", superseded by run {one.superseded_by}"
        rows.append([one.run, one.time[:10], target, code(one.recipient or ""), one.repaired or 0, example])
    header = ["Run", "Date", "Delivery", "Recipient", "Values", "For example"]
    return table("Deliveries that need repair", header, rows, most=_MOST_ROWS)


def _changes(found: Diff, *, most: int | None = None) -> list[Section]:
    causes: list[list[str | int]] = []
    for cause, total in found.by_cause.items():
        values = found.values_by_cause.get(cause, 0)
        causes.append([cause, values, total - values])
    fields: list[list[str | int]] = [
        [code(name), item.values, item.tokens_only, _names(item.derived_from)] for name, item in found.by_field.items()
    ]
    changes = [change for change in found.changes if change.kind == "value"]
    if most is not None:
        # Each field's first sample is kept before any field's second.
        ranks = [rank for _, own in groupby(changes, lambda change: change.field) for rank, _ in enumerate(own)]
        kept = sorted(range(len(changes)), key=ranks.__getitem__)[:most]
        changes = [changes[index] for index in sorted(kept)]
    samples = [
        [code(c.entity), code(c.field), _value(c.before.value), _value(c.after.value), ", ".join(c.causes)]
        for c in changes
    ]
    return [
        table("By field", ["Field", "Values", "Token only", "Follows"], fields),
        table("By cause", ["Cause", "Values", "Token only"], causes),
        table("Samples", ["Entity", "Field", "Before", "After", "Cause"], samples, total=found.values),
    ]


def _sources(result: Built) -> Section:
    rows: list[list[str | int]] = [
        [code(name), own.records, own.claims, own.quarantined, own.repeated_keys, _names(own.unmapped_columns)]
        for name, own in result.sources.items()
        if own.changed
    ]
    header = ["Source", "Records", "Claims", "Quarantined", "Repeated keys", "Unmapped columns"]
    return table("Sources that change", header, rows, most=_MOST_ROWS)


def _releases(found: ReleaseDiff) -> Iterator[str]:
    sides = {"From": found.before, "To": found.after}
    releases: list[list[str | int]] = [
        [word, code(side.capture), side.date, code(side.name), side.status, side.rows, side.quarantined_rows]
        for word, side in sides.items()
    ]
    held = [f"{code(side.capture)}: {prose(reason)}" for side in sides.values() for reason in side.held_because]
    columns = [[code(one.name), what, _names(one.fields)] for what, one in show_releases.columns(found)]
    fields = [[code(field), *astuple(counts)] for field, counts in found.by_field.items()]
    contents = partial(show_releases.contents, quote=code, say=prose)
    changes = [[code(c.key), code(c.field), contents(c.before), contents(c.after)] for c in found.changes]
    records = [
        [code(record.key), show_releases.in_words(record.kind), show_releases.summary(record, _short)]
        for record in found.records
    ]
    sections = [
        table("Releases", ["", "Release", "Date", "File", "Status", "Rows", "In quarantine"], releases),
        bullets("Held", held, most=_MOST_ROWS),
        bullets("Notes", [prose(remark) for remark in show_releases.remarks(found)]),
        table("Columns", ["Column", "Change", "Read by"], columns, most=_MOST_ROWS),
        table("By field", ["Field", *(kind.capitalize() for kind in show_releases.CELL_KINDS)], fields),
        table("Changed cells", ["Key", "Field", "Before", "After"], changes, total=show_releases.cells_changed(found)),
        table("Records", ["Key", "Change", "Values"], records, total=show_releases.records_to_list(found)),
    ]
    return document([f"## Records of {code(found.source)}: {show_releases.tally(found)}"], sections)
