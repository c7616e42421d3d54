"""The other entities that a claim was about. A record takes its tokens along when it goes to another entity."""

from collections.abc import Iterator
from itertools import pairwise

from muniment.model.answers import FormerEntity
from muniment.model.clock import day_of
from muniment.model.runs import REVISION, Run
from muniment.resolve.claims import Claim
from muniment.resolve.dossier import Dossier, Entity
from muniment.resolve.moment import Moment
from muniment.resolve.records import Trail

_MOVING = ("match", "unmatch", "merge", "split", "revert")


def formerly(moment: Moment, claim: Claim, entity: Entity) -> list[FormerEntity]:
    """Latest first. `entity` is the one that it is about now."""
    leaf = claim
    while leaf.inputs and not leaf.source:
        leaf = leaf.inputs[0]
    if not (leaf.source and leaf.record) or (leaf.record.link and leaf.record.link.share):
        return []  # a polygon's claim is about many entities at once
    follower = _Follower(claim, leaf.source.name, leaf.record.key)
    found: dict[str, FormerEntity] = {}
    for former in (*follower.by_date(moment), *follower.by_run(moment)):
        if former.entity != str(entity):
            found.setdefault(former.entity, former)
    return sorted(found.values(), key=lambda former: former.until, reverse=True)


class _Follower:
    def __init__(self, claim: Claim, source: str, key: str) -> None:
        self._claim, self._source, self._key = claim, source, key

    def by_date(self, moment: Moment) -> Iterator[FormerEntity]:
        """As a later publication, or a decision with a date, moved the record."""
        dossier = self._dossier(moment)
        if not dossier or len(dossier.ids) < 2:
            return
        days = sorted((day for day in dossier.days() if day <= moment.as_of), reverse=True)
        for until, day in pairwise(days):
            for name in self._holders(dossier.on(day)) - self._holders(dossier.on(until)):
                yield FormerEntity(name, until, f"from that day {self._source}:{self._key} is no longer its record")

    def by_run(self, moment: Moment) -> Iterator[FormerEntity]:
        """As a run changed what was said of the very day on which it ran."""
        for run in self._runs(moment):
            day = day_of(moment.store.times.of(run))
            before = self._dossier(moment.earlier(run.position - 1).on(day))
            after = self._dossier(moment.earlier(run.position).on(day))
            for name in self._holders(before) - self._holders(after):
                yield FormerEntity(name, day, self._detail(moment, run), run.position)

    def _runs(self, moment: Moment) -> Iterator[Run]:
        """Those that could have moved the record other than by a date, newest first."""
        if all(ref.name != self._source for ref in moment.state.sources):
            return
        source, ledger = moment.source(self._source), moment.store.ledger
        positions = {
            run.position
            for run in ledger.about(REVISION, moment.position)
            if run.kind in _MOVING or self._source in run.sources
        }
        if not source.definition.match.by_key:  # a file without a date may be replaced on the day that it came
            versions = Trail(moment.blobs, source, [self._key], ()).versions.get(self._key, {})
            named = [(t, {row.entity for row in rows}) for t, rows in versions.items()]
            moves = (t for (_, old), (t, new) in pairwise(named) if old != new)
            positions.update(source.capture_of(t).run for t in moves)
        yield from (ledger.entry(position).run for position in sorted(positions - {1}, reverse=True))

    def _detail(self, moment: Moment, run: Run) -> str:
        for decision in map(moment.store.decision, run.decisions):
            return f"{decision.kind} by {decision.actor}: {decision.reason}"
        return f"a build matched {self._source}:{self._key} otherwise"

    def _dossier(self, moment: Moment) -> Dossier | None:
        """Of every entity that the record ever named, or that a person gave it."""
        field = self._claim.field
        if field not in moment.fields or all(ref.name != self._source for ref in moment.state.sources):
            return None
        source = moment.source(self._source)
        names = {row.entity for row in Trail(moment.blobs, source, [self._key], ()).records()}
        names |= {str(d.entity) for d in moment.decisions.all if (d.source, d.key) == (self._source, self._key)}
        return Dossier(moment, source.definition.jurisdiction, names - {""}, [field])

    def _holders(self, dossier: Dossier | None) -> set[str]:
        if not dossier:
            return set()
        found = set()
        for name in dossier.ids:
            claims = [*dossier.stated(name, self._claim.field), *dossier.passed_over(name, self._claim.field)]
            if any(claim.token == self._claim.token for claim in claims):
                found.add(str(Entity(dossier.jurisdiction, name)))
        return found
