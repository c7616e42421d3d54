"""The parts of a match rule that follow from the field map: what identifies a record, and when a slot is empty."""

from collections.abc import Sequence

from msgspec.structs import replace

from muniment.model.names import BOX, MAIN, Attribute
from muniment.model.rules import MatchRule, RuleDefinition, SlotColumn, Slots
from muniment.project.settings import KeySettings, SourceSettings
from muniment.rules.draft import attribute_of
from muniment.support.errors import InputError


def with_identity(match: MatchRule, source: SourceSettings, rules: Sequence[RuleDefinition]) -> MatchRule:
    """The match rule with its `content` and its `slots`. Raises InputError if slots cannot be told apart."""
    if isinstance(source.key, KeySettings) and source.key.repeats:
        match = replace(match, content=tuple(sorted(set(map(attribute_of, source.key.columns)))), repeats=True)
    elif not match.key and (source.slots or (match.by_row and source.kind != MAIN)):
        match = replace(match, content=_mapped(match, rules))
    if source.slots:
        match = replace(match, slots=_slots(source.slots, match, rules))
    return match


def _mapped(match: MatchRule, rules: Sequence[RuleDefinition]) -> tuple[Attribute, ...]:
    """A record's own date counts as mapped: two sales may differ in nothing else."""
    found = {attribute for rule in rules for attribute in rule.attributes}
    for term in (match.entity, match.effective):
        if term:
            found.update(term.attributes)
    return tuple(sorted(found - {(BOX,)}))


def _slots(
    given: Sequence[int | str | dict[str, int | str]], match: MatchRule, rules: Sequence[RuleDefinition]
) -> Slots:
    tables = [slot if isinstance(slot, dict) else {"slot": slot} for slot in given]
    slots = Slots(tuple(tuple(sorted((name, str(text)) for name, text in table.items())) for table in tables))
    if not all(tables) or len(set(slots.fillings)) < len(tables):
        raise InputError("`slots` has an empty table, or has a slot twice.", "Give each slot once.")

    example = f'"PRICE_{{{min(slots.placeholders)}}}"'
    own = {SlotColumn(attribute) for attribute in match.attributes}
    own.update(SlotColumn(attribute, rule.type, rule.null) for rule in rules for attribute in rule.attributes)
    own = {column for column in own if slots.varies(column.attribute)}
    if not own:
        raise InputError("it has `slots`, but no column's name has a placeholder.", f"Write one like {example}.")
    identifying = match.key.attributes if match.key else match.content
    if not any(map(slots.varies, identifying)):
        raise InputError(
            "its key would be the same in every slot of a row.",
            f"Add a column of the slot, such as {example}, or write `key = []`.",
        )
    return replace(slots, own=tuple(sorted(own, key=lambda column: (column.attribute, column.type, column.null))))
