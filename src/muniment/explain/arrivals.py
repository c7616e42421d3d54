"""The releases that a run brought, and which of them it held."""

from muniment.explain.pending import held_of
from muniment.model.captures import Capture
from muniment.model.overviews import Arrival
from muniment.model.state import Source
from muniment.resolve.view import StoreView


def arrivals(view: StoreView, position: int) -> list[Arrival]:
    """The captures of the run at a position, those that it held first. `view` is today's."""
    then, found = view.earlier(position), []
    for name in dict.fromkeys(named.name for named in view.run(position).captures):
        for capture in then.source(name).captures:
            if capture.run == position:
                found.append(_arrival(view, view.source(name), capture))
    return sorted(found, key=lambda one: not one.held_because)


def _arrival(view: StoreView, source: Source, capture: Capture) -> Arrival:
    """`source` is as it stands today, and `capture` as its run left it."""
    today = source.captures[capture.number]
    reasons, advice = [], None
    if capture.is_held and capture.hold:
        reasons = ["the reason is no longer known"]
        if not today.is_gone and view.blobs.exists(capture.hold.reasons):
            reasons = view.why_held(capture.hold)
    if today.is_held:
        advice = next((one.advice for one in held_of(view, source) if one.capture == capture.address), None)
    earlier = [one for one in source.captures if one.order < capture.order and one.status in ("accepted", "replaced")]
    return Arrival(
        source=source.name,
        number=capture.number + 1,
        name=capture.name,
        address=capture.address,
        held_because=reasons,
        values_stand=capture.ends_held,
        status="held" if today.is_held else today.status,
        advice=advice,
        follows_another=bool(earlier),
        comparable=bool(earlier) and not (today.is_gone or source.definition.options.document),
    )
