"""The links that leave a value's page for other people: its bundle, and its permanent link."""

from collections.abc import Mapping
from datetime import date, timedelta

from muniment.model.answers import Why
from muniment.model.withheld import WITHHELD
from muniment.web.render import claim_url, entity_url, kind_in_link, url
from muniment.web.viewer import Viewer

_ENDED_BY_A_DATE = ("replaced", "vanished", "blank", "quarantined")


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
    """A shared token's own bundle would be about any of its entities, so this one's field is proved instead."""
    if by_token and not entity_to_name(answer):
        return url("/bundle", when, subject=answer.token)
    question = {**when, **_while_it_stood(answer)}
    return url("/bundle", question, subject=answer.entity, field=answer.field, kind=kind_in_link(answer.kind))


def _while_it_stood(answer: Why) -> dict[str, str]:
    """The day or the run to ask about, for a claim that does not stand now."""
    ended = answer.ended
    if answer.status == "not-yet-effective" and answer.effective:
        return {"as_of": answer.effective}
    if ended and ended.run and ended.reason not in _ENDED_BY_A_DATE:
        return {"known_at": str(ended.run - 1)}
    if ended and ended.date:
        return {"as_of": (date.fromisoformat(ended.date) - timedelta(days=1)).isoformat()}
    return {}


def permanent_link(project: Viewer, answer: Why, when: Mapping[str, str]) -> str | None:
    """A token pins the claim. Looking back, or without a token, the day and the run pin the rest of the answer."""
    if answer.token and answer.token != WITHHELD:
        pinned = project.pinned(**when) if when else None
        return claim_url(answer.token, entity_to_name(answer), pinned)
    if answer.entity:
        return entity_url(answer.entity, answer.kind, project.pinned(**when), answer.field)
    return None
