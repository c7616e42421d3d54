"""Suppressed entities of which the sources have since come to name someone else. No value is quoted."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher

from muniment.explain.describe_runs import describe_decision
from muniment.model.decisions.suppressions import SuppressDecision, Suppressed
from muniment.model.reports import Succeeded
from muniment.resolve.entities import EntityResolver
from muniment.resolve.suppressed_words import words_of
from muniment.resolve.view import StoreView

_RESPELLED = 0.85
"""How alike two spellings must be to count as one name."""


def succeeded(view: StoreView) -> Iterator[Succeeded]:
    """Those of a view's kind. Each is compared with what was said when it was last suppressed."""
    last: dict[Suppressed, SuppressDecision] = {}
    for decision in view.decisions.standing_of(SuppressDecision):
        last |= dict.fromkeys(decision.suppressed, decision)
    groups = defaultdict[tuple[int, str], list[Suppressed]](list)
    for item, decision in last.items():
        groups[decision.run, item.jurisdiction].append(item)
    for (run, here), items in groups.items():
        now = view.unmasked().about()
        then = StoreView.of(now.store, now.run(run)).of_kind(view.kind)
        personal = [name for name, field in now.fields.items() if field.personal]
        named = {field for item in items for field in item.fields or personal}
        fields = [name for name, one in now.fields.items() if name in named and one.type == "text" and not one.across]
        fields = [name for name in fields if name in then.fields]
        if not fields:
            continue
        resolvers = [EntityResolver(side, here, [item.entity for item in items], fields) for side in (then, now)]
        for item in items:
            own = [name for name in fields if name in (item.fields or personal)]
            changed = [name for name in own if _is_another(*(_said(one, item, name) for one in resolvers))]
            if changed:
                yield Succeeded(f"{here}/{item.entity}", changed, describe_decision(view, last[item]))


def _said(resolver: EntityResolver, item: Suppressed, field: str) -> str:
    entity = resolver.view.decisions.survivor(item.jurisdiction, item.entity)
    return next((claim.value for claim in resolver.stated(entity, field)), "")


def _is_another(was: str, now: str) -> bool:
    """Words in another order, a middle name or a slip of the pen do not make another person."""
    if not was or not now:
        return False
    old, new = words_of(was), words_of(now)
    if not (old and new):
        return was != now
    if old <= new or (new <= old and len(new) > 1):
        return False
    return SequenceMatcher(None, " ".join(sorted(old)), " ".join(sorted(new))).ratio() < _RESPELLED
