"""An aggregate's members, and what a reference names, in the words of an answer."""

from collections.abc import Iterator

from muniment.explain.describe_runs import describe_decision
from muniment.explain.words import UNMATCHED
from muniment.model.answers import DecisionInfo, MatchInfo, MemberInfo, Over, Referred, Why
from muniment.model.decisions import Decision
from muniment.model.rules import Aggregate
from muniment.model.state import Mapping
from muniment.resolve.claims import Claim
from muniment.resolve.entities import Entity, EntityResolver, aggregate_of
from muniment.resolve.view import StoreView

_NAMED = 5


def describe_members(resolver: EntityResolver, entity: Entity, mapping: Mapping) -> Over:
    """Every member of one entity's aggregate, in order of id."""
    view, over = resolver.view, mapping.rule.over
    assert over
    members = resolver.related.members(over).of(entity.id, view.as_of)
    result = aggregate_of(view.blobs, mapping, members)
    picked = {index[0].as_py() for index in result.deciding}
    described = []
    for index, (member, counted) in enumerate(zip(members, result.counted.to_pylist(), strict=True)):
        claims = dict(zip(over.fields, member.claims, strict=True))
        source = file = locator = None
        shown = claims[over.of or over.reference]
        if shown and shown.source:
            t, position = shown.first_stated
            source, file, locator = (
                shown.source.name,
                shown.source.capture_of(t).name,
                shown.source.locator(t, position),
            )
        info = MemberInfo(
            entity=f"{entity.jurisdiction}/{member.id}",
            values={field: claim.value if claim else None for field, claim in claims.items()},
            tokens={field: claim.token if claim else None for field, claim in claims.items()},
            counted=counted,
            picked=index in picked,
            failed=result.failed is not None and result.failed[index].as_py(),
            source=source,
            file=file,
            locator=locator,
        )
        described.append(info)
    return Over(view.of_kind(over.kind).kind_name, over.reference, described, _tied(over, described))


def _tied(over: Aggregate, members: list[MemberInfo]) -> int:
    if not over.by:
        return 0
    keys = [member.values[over.by] for member in members if member.counted]
    taken = [member.values[over.by] for member in members if member.picked]
    count = keys.count(taken[0]) if taken else 0
    return count if count > 1 else 0


def describe_match(resolver: EntityResolver, entity: Entity, claim: Claim, sides: list[Why]) -> MatchInfo:
    """How a reference was filled by place or address. `sides` are its two inputs."""
    assert claim.mapping and claim.mapping.rule.via
    via, own = claim.mapping.rule.via, claim.inputs[0]
    links = resolver.related.links(claim.mapping.rule, own.value, resolver.view.as_of)
    share = next((link.share for link in links if not link.doubt), None)
    by = f"{via.by}, to {resolver.view.of_kind(via.kind).kind_name}.{via.to}"
    if via.min_overlap and share:
        by += f", overlapping at least {via.min_overlap:g}"
    return MatchInfo(by, own.record.key if own.record else entity.id, claim.mapping.version, share or "1", sides)


def why_unmatched(resolver: EntityResolver, entity: Entity, mapping: Mapping) -> str:
    """Why a place or address fills no reference."""
    rule = mapping.rule
    assert rule.via
    located = rule.inputs[0].field
    own = resolver.claims(entity.id, located)
    if not own:
        return f"its {located} has no value"
    links = resolver.related.links(rule, own[0].value, resolver.view.as_of)
    if not links:
        return f"its {located} meets no {resolver.view.of_kind(rule.via.kind).kind_name}"
    candidates = sorted({f"{entity.jurisdiction}/{link.entity}" for link in links})
    named = ", ".join(candidates[:_NAMED])
    if len(candidates) > _NAMED:
        named += f" and {len(candidates) - _NAMED:,} more"
    doubt = UNMATCHED[min(str(link.doubt) for link in links)]
    return f"its {located} {doubt.format(candidates=named)}"


def describe_reference(view: StoreView, jurisdiction: str, kind: str, value: str) -> Referred:
    """The entity of a kind that an id names."""
    theirs = view.of_kind(kind).about()
    decisions = list(_merges(theirs, jurisdiction, value))
    entity = Entity(jurisdiction, theirs.decisions.survivor(jurisdiction, value))
    if split := theirs.decisions.split.get(entity):
        decisions.append(split)
    exists = EntityResolver(theirs, jurisdiction, [entity.id], []).exists(entity.id)
    return Referred(
        theirs.kind_name, str(entity) if exists else None, [describe_decision(theirs, one) for one in decisions]
    )


def decisions_of_join(view: StoreView, jurisdiction: str, claim: Claim) -> list[DecisionInfo]:
    """The merges through which a claim's references lead, and the corrections among an aggregate's members."""
    found = {decision.run: decision for decision in _behind(view, jurisdiction, claim)}
    return [describe_decision(view.of_kind(found[run].entity_kind), found[run]) for run in sorted(found)]


def _behind(view: StoreView, jurisdiction: str, claim: Claim) -> Iterator[Decision]:
    if claim.decision:
        yield claim.decision
    if claim.source or not claim.mapping:
        return
    values = {item.field: item.value for item in claim.inputs if not item.holder}
    for followed in claim.mapping.rule.followed:
        yield from _merges(view.of_kind(followed.kind), jurisdiction, values[followed.reference])
    for member in claim.members:
        assert member.claims[0]
        yield from _merges(view, jurisdiction, member.claims[0].value)
    for item in claim.inputs:
        yield from _behind(item.holder.resolver.view if item.holder else view, jurisdiction, item)


def _merges(view: StoreView, jurisdiction: str, entity: str) -> Iterator[Decision]:
    while merge := view.decisions.merged.get((jurisdiction, entity)):
        yield merge
        entity = merge.successors[0]
