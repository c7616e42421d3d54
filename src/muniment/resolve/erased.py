"""Which erasure, if any, destroyed what a token rests on."""

from collections.abc import Iterator

from msgspec.structs import replace

from muniment.model import tokens
from muniment.model.decisions.corrections import KEPT_DIGITS, CorrectDecision
from muniment.model.decisions.suppressions import SuppressDecision, standing_suppressions
from muniment.model.erasure import Erasure
from muniment.model.layout import row_of
from muniment.resolve.locators import entities_pointed_at, is_of_an_aggregate, located
from muniment.resolve.view import StoreView
from muniment.store.gone import RecordedErasure

_Entity = tuple[str, str, str]
"""Its kind, jurisdiction and id."""


def as_suppression(view: StoreView, erasure: Erasure) -> SuppressDecision:
    """The suppression that an erasure carried out, with only the entities that it erased."""
    decision = view.store.unmasked.decision(view.run(erasure.suppression).decisions[0])
    assert isinstance(decision, SuppressDecision)
    return replace(decision, suppressed=erasure.suppressed)


def standing_erasures(view: StoreView) -> list[SuppressDecision]:
    """The suppressions that stand and have been carried out as erasures, each with only the entities that were."""
    standing = {decision.run for decision in standing_suppressions(view.every_decision())}
    erasures = (one.erasure for one in view.store.gone.erasures)
    return [as_suppression(view, erasure) for erasure in erasures if erasure.suppression in standing]


def erasure_of(view: StoreView, jurisdiction: str, entity: str) -> RecordedErasure | None:
    """The first erasure that reached an entity of the view's kind."""
    erasures = view.store.gone.erasures
    return next((one for one in erasures if (view.kind, jurisdiction, entity) in one.erasure.entities), None)


def erasure_of_field(view: StoreView, jurisdiction: str, entity: str, field: str) -> RecordedErasure | None:
    """For a field without a value, the erasure that may have taken one, for as long as that field is withheld."""
    mask, erasure = view.blobs.mask, erasure_of(view, jurisdiction, entity)
    if erasure and mask and entity in mask.entities(view.kind, jurisdiction, field):
        return erasure
    return None


def erasure_behind(view: StoreView, token: tokens.Token) -> RecordedErasure | None:
    """For a token that names no claim. Without the cells, it cannot be told whether it was genuine."""
    erasures = view.store.gone.erasures
    if not erasures:
        return None
    view = StoreView.at(view.store.unmasked)
    certain = set(_in_erased_rows(view, token)) | set(_of_erased_corrections(view, token))
    entities = set(certain)
    if token.mark == "x":
        entities |= {(own.kind, *entity) for own in view.kinds() for entity in entities_pointed_at(own, token)}
    is_aggregate = token.mark == "x" and is_of_an_aggregate(view, token)
    number = token.position // tokens.MEMBER_COUNTS
    for one in erasures:
        if not entities.isdisjoint(one.erasure.entities):
            return one
        if is_aggregate and any(tokens.id_number(entity) == number for _, _, entity in one.erasure.entities):
            return one
    return erasures[-1] if certain else None  # a later release brought the entity, as it does a new sale


def _in_erased_rows(view: StoreView, token: tokens.Token) -> Iterator[_Entity]:
    for past in view.revisions() if token.mark != "c" else ():
        for source, record in located(past, token):
            redaction, definition = source.capture_of(record.t).redacted, source.definition
            row = row_of(source.tables[record.t].layouts, record.position)
            if redaction and row in view.blobs.get_json(redaction.rows, set[int]):
                yield definition.kind, definition.jurisdiction, record.entity
                return


def _of_erased_corrections(view: StoreView, token: tokens.Token) -> Iterator[_Entity]:
    for decision in view.every_decision() if token.mark else ():
        if isinstance(decision, CorrectDecision) and token.position <= len(decision.corrections):
            item, prefix = decision.corrections[token.position - 1], tokens.prefix_of(decision.act)
            if item.is_erased and token.prefix.startswith(prefix if decision.salt else prefix[:KEPT_DIGITS]):
                yield decision.entity_kind, item.jurisdiction, item.entity
