"""The links that leave a value's page for other people: its bundle, and its permanent link."""

from collections.abc import Mapping

from muniment.model.answers import Why
from muniment.model.withheld import WITHHELD
from muniment.web.render import claim_url, entity_url, kind_in_link, url
from muniment.web.viewer import Viewer


def entity_to_name(answer: Why) -> str | None:
    """The entity of a claim whose token may be others' too, since its record came to it by place or address."""
    if answer.source:
        is_shared = answer.match and answer.match.entities is not None
    else:
        is_shared = any(entity_to_name(item) for item in answer.inputs if item.entity == answer.entity)
    if is_shared and answer.entity:
        return answer.entity
    return None


def bundle_link(answer: Why, when: Mapping[str, str], *, by_token: bool) -> str:
    """A token's page proves that very claim, even one that lost, for the entity that the page is about."""
    if by_token:
        return url("/bundle", when, subject=answer.token, entity=answer.entity)
    return url("/bundle", when, subject=answer.entity, field=answer.field, kind=kind_in_link(answer.kind))


def permanent_link(project: Viewer, answer: Why, when: Mapping[str, str]) -> str | None:
    """A token pins the claim. Looking back, or without a token, the day and the run pin the rest of the answer."""
    if answer.token and answer.token != WITHHELD:
        pinned = project.pinned(**when) if when else None
        return claim_url(answer.token, entity_to_name(answer), pinned)
    if answer.entity:
        return entity_url(answer.entity, answer.kind, project.pinned(**when), answer.field)
    return None
