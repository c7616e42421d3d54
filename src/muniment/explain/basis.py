"""Which of a worker's stamps `replay` can make again. It is told from what the commit noted, with no page read."""

from typing import TYPE_CHECKING

from muniment.model import stamps
from muniment.model.answers import Why
from muniment.model.stamps import has_no_rule
from muniment.model.state import Source

if TYPE_CHECKING:  # the command line loads this module, and must do so before Arrow
    from muniment.resolve.claims import Claim
    from muniment.resolve.records import Record


def rests_on_a_word(claim: "Claim") -> bool:
    """Whether it, or any of its inputs, is a stamp that cannot be made again from the published cells."""
    stamped = (one for one in claim.with_inputs() if one.source and one.source.definition.traits.basis == "declared")
    return not all(map(_can_be_made_again, stamped))


def _can_be_made_again(claim: "Claim") -> bool:
    from muniment.rules.as_given import reading_of
    from muniment.support.columns import RefusedError

    assert claim.source and claim.mapping
    rule = claim.mapping.rule
    declared = claim.source.capture_of(claim.first_stated[0]).stamps
    compared = {column.attribute: column for column in (declared.compared if declared else ())}
    if claim.cited or not all(name in compared for name, *_ in rule.attributes):
        return False
    if not has_no_rule(rule):
        return claim.mapping.program is not None
    [(name, text)] = claim.raw_text.items()
    try:
        return reading_of(rule, compared[name])(text) == claim.value
    except RefusedError:
        return False


def is_left_out(source: Source, record: "Record", field: str) -> bool:
    """Whether a worker gave this record neither the field's attribute nor a stamp of it."""
    attributes, step = source.definition.attributes, stamps.step_cell(field)
    return step in attributes and record.raw(attributes.index(step)) == stamps.LEFT_OUT


def is_stamped(answer: Why) -> bool:
    """Whether a worker stamped this very claim."""
    return bool(answer.capture and answer.capture.reader == stamps.READER)


def is_interpreted(answer: Why) -> bool:
    """Whether it, or any of its inputs, rests on a reader's note and not on the words of a passage."""
    if answer.basis in ("declared", "attested"):
        return any(map(is_interpreted, answer.inputs))
    return answer.basis == "interpreted"


def how_it_replays(answer: Why) -> str:
    """What is so of a claim that a worker stamped."""
    if answer.basis == "declared":
        return "declared by a worker: `muniment replay` says whether it can be made again"
    if answer.rule and answer.rule.name == stamps.AS_GIVEN:
        return "stamped by a worker as it was published: `muniment replay` makes it again"
    return "stamped by a worker's stored function: `muniment replay --trust` runs that on the published cells"
