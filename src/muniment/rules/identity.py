"""The parts of a match rule that follow from the field map: what identifies a record, and when a slot is empty."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from muniment.model.citations import is_added
from muniment.model.names import BOX, MAIN, Attribute, fold, with_containers
from muniment.model.rules import MATCHED, MatchRule, RuleDefinition, SlotColumn, Slots
from muniment.model.state import Mapping
from muniment.project.settings import KeySettings, SourceSettings
from muniment.rules.draft import attribute_of
from muniment.support.errors import InputError


def with_identity(
    match: MatchRule, source: SourceSettings, mappings: dict[str, Mapping], personal: Collection[str]
) -> MatchRule:
    """The match rule with its `content` and its `slots`. `personal` names the fields that are marked so.

    Raises InputError if an id or a key would give a personal cell away, or if slots cannot be told apart.
    """
    rules = [mapping.rule for mapping in mappings.values()]
    personal_rules = [mapping.rule for field, mapping in mappings.items() if field in personal]
    if isinstance(source.key, KeySettings) and source.key.repeats:
        match = replace(match, content=tuple(sorted(set(map(attribute_of, source.key.columns)))), repeats=True)
    elif not match.key and (personal_rules or source.slots or (match.by_row and source.kind != MAIN)):
        match = replace(match, content=_mapped(match, rules, personal_rules))
    _refuse_personal_ids(match, personal_rules)
    if source.slots:
        match = replace(match, slots=_slots(source.slots, match, rules))
    return match


def _personal(rules: Sequence[RuleDefinition], personal_rules: Sequence[RuleDefinition]) -> set[Attribute]:
    """The mapped columns that are personal, or hold a cell that is."""
    names = with_containers(_names(attribute for rule in personal_rules for attribute in rule.attributes))
    return {attribute for rule in rules for attribute in rule.attributes if not names.isdisjoint(_names([attribute]))}


def _mapped(
    match: MatchRule, rules: Sequence[RuleDefinition], personal_rules: Sequence[RuleDefinition]
) -> tuple[Attribute, ...]:
    """The mapped columns, without the personal ones: a hash has no salt, so it would confirm a guess at a name."""
    found = {attribute for rule in rules for attribute in rule.attributes} - _personal(rules, personal_rules)
    # A record's own date counts as mapped: two sales may differ in nothing else.
    for term in (match.entity, match.effective):
        if term:
            found.update(term.attributes)
    found = {names for names in found if names != (BOX,) and not is_added(names[0])}
    if personal_rules and not found:
        raise InputError(
            "it has no key, and every column that it maps is personal, so nothing can identify a record.",
            "Give a `key`, or map a column that is not personal.",
        )
    return tuple(sorted(found))


def _refuse_personal_ids(match: MatchRule, personal_rules: Sequence[RuleDefinition]) -> None:
    naming = match.content
    if match.entity:
        naming += match.entity.attributes
    elif match.key and match.by_key:
        naming += match.key.attributes
    for rule in personal_rules:
        if rule.kind == "from" and not _names(rule.attributes).isdisjoint(_names(naming)):
            raise InputError(
                f'its ids are made from "{rule.attributes[0][0]}", which the personal field {rule.field} reads.',
                "An id shows in every export, tile and bundle. Identify records by other columns, or write `key = []`.",
            )
        if rule.field == MATCHED:  # the address that ties a record to its entity is in its proofs in any case
            continue
        if rule.kind == "from" and match.key and not _names(rule.attributes).isdisjoint(_names(match.key.attributes)):
            raise InputError(
                f'its keys are made from "{rule.attributes[0][0]}", which the personal field {rule.field} reads.',
                "A key shows in the proof of each of its record's values. Take that column out of `key`. If the others "
                "may then repeat, write `key = { columns = [...], repeats = true }`.",
            )


def _names(attributes: Iterable[Attribute]) -> set[str]:
    return {fold(name) for attribute in attributes for name in attribute}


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
