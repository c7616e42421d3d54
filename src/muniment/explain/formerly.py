"""The other entities that a claim was about. A record takes its tokens along when it goes to another entity."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise

from muniment.model.answers import FormerEntity
from muniment.model.clock import day_of
from muniment.model.runs import REVISION, Run
from muniment.resolve.claims import Claim
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.locators import FoundClaim
from muniment.resolve.records import KeyHistory
from muniment.resolve.view import StoreView

_MOVING = ("match", "unmatch", "merge", "split", "revert")


def formerly(view: StoreView, found: FoundClaim, entity: Entity) -> list[FormerEntity]:
    """The other entities that a claim was about, latest first. `entity` is the one that it is about now."""
    claim = leaf = found.claim
    while leaf.inputs and not leaf.source:
        leaf = leaf.inputs[0]
    if not (leaf.source and leaf.record) or (leaf.record.link and leaf.record.link.share):
        return []  # a polygon's claim is about many entities at once
    # A joined claim also changes with other entities, and so only its record can tell when it went elsewhere.
    joined = bool(found.view.joined(claim.field)) if claim.field in found.view.fields else False
    follower = _Follower(leaf if joined else claim, leaf.source.name, leaf.record.key)
    others: dict[str, FormerEntity] = {}
    for former in (*follower.by_date(view), *follower.by_run(view)):
        if former.entity != str(entity) and (not joined or _was_about(view, found, former)):
            others.setdefault(former.entity, former)
    return sorted(others.values(), key=lambda former: former.until, reverse=True)


def _was_about(view: StoreView, found: FoundClaim, former: FormerEntity) -> bool:
    """Whether an entity that had the record had the joined claim too: last of all, or just before it lost that."""
    if former.entity == str(found.entity):
        return True
    if former.run:
        before = view.earlier(former.run - 1).on(former.until)
    else:
        before = view.on((date.fromisoformat(former.until) - timedelta(days=1)).isoformat())
    (here, _, name), field = former.entity.partition("/"), found.claim.field
    if field not in before.fields:
        return False
    stated = EntityResolver(before, here, [name], [field]).stated(name, field)
    return any(claim.token == found.claim.token for claim in stated)


class _Follower:
    def __init__(self, claim: Claim, source: str, key: str) -> None:
        self._claim, self._source, self._key = claim, source, key

    def by_date(self, view: StoreView) -> Iterator[FormerEntity]:
        """As a later publication, or a decision with a date, moved the record."""
        resolver = self._resolver(view)
        if not resolver or len(resolver.ids) < 2:
            return
        days = sorted((day for day in resolver.days() if day <= view.as_of), reverse=True)
        for until, day in pairwise(days):
            for name in self._holders(resolver.on(day)) - self._holders(resolver.on(until)):
                yield FormerEntity(name, until, f"from that day {self._source}:{self._key} is no longer its record")

    def by_run(self, view: StoreView) -> Iterator[FormerEntity]:
        """As a run changed what was said of the very day on which it ran."""
        for run in self._runs(view):
            day = day_of(view.store.times.of(run))
            before = self._resolver(view.earlier(run.position - 1).on(day))
            after = self._resolver(view.earlier(run.position).on(day))
            for name in self._holders(before) - self._holders(after):
                yield FormerEntity(name, day, self._detail(view, run), run.position)

    def _runs(self, view: StoreView) -> Iterator[Run]:
        """Those that could have moved the record other than by a date, newest first."""
        if all(ref.name != self._source for ref in view.state.sources):
            return
        source, ledger = view.source(self._source), view.store.ledger
        positions = {
            run.position
            for run in ledger.about(REVISION, view.position)
            if run.kind in _MOVING or self._source in run.sources
        }
        if not source.definition.match.by_key:  # a file without a date may be replaced on the day that it came
            versions = KeyHistory(view.blobs, source, [self._key], ()).versions.get(self._key, {})
            named = [(t, {row.entity for row in rows}) for t, rows in versions.items()]
            moves = (t for (_, old), (t, new) in pairwise(named) if old != new)
            positions.update(source.capture_of(t).run for t in moves)
        yield from (ledger.entry(position).run for position in sorted(positions - {1}, reverse=True))

    def _detail(self, view: StoreView, run: Run) -> str:
        if run.decisions:
            decision = view.store.decision(run.decisions[0])
            return f"{decision.kind} by {decision.actor}: {decision.reason}"
        return f"a build matched {self._source}:{self._key} otherwise"

    def _resolver(self, view: StoreView) -> EntityResolver | None:
        """Of every entity that the record ever named, or that a person gave it."""
        field = self._claim.field
        if field not in view.fields or all(ref.name != self._source for ref in view.state.sources):
            return None
        source = view.source(self._source)
        names = {row.entity for row in KeyHistory(view.blobs, source, [self._key], ()).records()}
        names |= view.decisions.named_with(self._source, self._key)
        return EntityResolver(view, source.definition.jurisdiction, names - {""}, [field])

    def _holders(self, resolver: EntityResolver | None) -> set[str]:
        if not resolver:
            return set()
        found = set()
        for name in resolver.ids:
            claims = [*resolver.stated(name, self._claim.field), *resolver.passed_over(name, self._claim.field)]
            if any(claim.token == self._claim.token for claim in claims):
                found.add(str(Entity(resolver.jurisdiction, name)))
        return found
