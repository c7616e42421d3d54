"""What holds a new publication for a person. Each guard gives its numbers."""

from collections.abc import Container, Iterator, Mapping
from fractions import Fraction

from muniment.model.captures import Guards
from muniment.model.layout import SEEMS_UTF8
from muniment.model.state import SourceDefinition, Table


def objections(
    definition: SourceDefinition,
    table: Table,
    before: Table | None,
    renamed: Mapping[str, str],
    *,
    unread: Container[str],
) -> list[str]:
    """`renamed` gives the likely new name of a column that is gone. The values of `unread` fields are not judged."""
    counts = table.counts
    if not counts.records + counts.rejected + counts.filtered:
        return ["it holds no records"]
    if before is None:
        return []
    gone = [slot for slot, name in enumerate(table.found) if name is None and before.found[slot] is not None]
    return [
        *_now_in_utf8(definition, table, before),
        *dict.fromkeys(_gone(str(before.found[slot]), renamed) for slot in gone),
        *dict.fromkeys(_gone(name, {}) for name in _gone_from_slots(table, before)),
        *vanishing(definition.guards, table, before),
        *_blanked(definition, table, before, gone, unread),
    ]


def _now_in_utf8(definition: SourceDefinition, table: Table, before: Table) -> Iterator[str]:
    now, then = (any(layout.note == SEEMS_UTF8 for layout in side.layouts) for side in (table, before))
    if now and not then:
        both = f'encoding = ["utf-8", "{definition.options.encoding}"]'
        yield f"{SEEMS_UTF8}; to read old and new releases both, write {both}"


def _gone_from_slots(table: Table, before: Table) -> Iterator[str]:
    """The mapped columns that one slot has lost, and another still has."""
    for now, then in zip(table.layouts[0].slots, before.layouts[0].slots, strict=False):
        has, had = dict(now), dict(then)
        for name, old_name in zip(table.found, before.found, strict=True):
            if name and name not in has and old_name in had:
                yield had[old_name]


def _gone(name: str, renamed: Mapping[str, str]) -> str:
    likely = renamed.get(name)
    hint = f'; if "{likely}" is its new name, write from = ["{likely}", "{name}"]' if likely else ""
    return f'the mapped column "{name}" is gone{hint}'


def _enough(guards: Guards, affected: Fraction | int, total: int) -> bool:
    return affected >= guards.min_records or affected * 2 > total


def vanishing(guards: Guards, table: Table, before: Table) -> Iterator[str]:
    """The objection that too many keys would end, if they would."""
    vanished = table.counts.vanished
    keys = max(before.counts.keys, vanished)
    if vanished > Fraction(str(guards.vanished)) * keys and _enough(guards, vanished, keys):
        rejected = ""
        if table.counts.rejected:
            rows = "row" if table.counts.rejected == 1 else "rows"
            rejected = f", with {table.counts.rejected:,} {rows} in quarantine"
        yield f"{vanished:,} of {keys:,} keys vanish ({vanished / keys:.1%}, limit {guards.vanished:.0%}){rejected}"


def _blanked(
    definition: SourceDefinition, table: Table, before: Table, gone: list[int], unread: Container[str]
) -> Iterator[str]:
    records = table.counts.records
    if not records or not before.counts.records:
        return
    for field, mapping in definition.fields.items():
        if mapping.rule.derived or field in unread or set(gone).intersection(definition.slots(field)):
            continue
        now, then = (
            Fraction(side.columns[field].tally.blank + side.columns[field].tally.quarantined, side.counts.records)
            for side in (table, before)
        )
        if now - then >= Fraction(str(definition.guards.blank_rise)) and _enough(
            definition.guards, (now - then) * records, records
        ):
            yield (
                f"{field} is blank or quarantined in {int(now * records):,} of {records:,} records "
                f"({float(now):.1%}, up from {float(then):.1%})"
            )
