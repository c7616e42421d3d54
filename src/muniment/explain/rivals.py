"""The claims that lost a field: why each did, and whether it is a dispute or only another record of its source."""

from typing import NamedTuple

from muniment.model.answers import Selection
from muniment.resolve import selection
from muniment.resolve.claims import Claim
from muniment.resolve.entities import EntityResolver


class Loser(NamedTuple):
    """A claim that is not preferred, and why."""

    claim: Claim
    selection: Selection
    other_record: bool
    disputes: bool
    """`explain.conflicts` finds the same for all entities at once."""


class Ranking:
    """The `winner` of one field of one entity, if it has one, and its `losers`, best first."""

    def __init__(self, resolver: EntityResolver, entity: str, field: str) -> None:
        self._resolver, self._field = resolver, resolver.view.fields[field]
        self._entity = entity
        self._standing = resolver.standing(entity, field)
        self._eligible = resolver.claims(entity, field)
        self.winner = self._eligible[0] if self._eligible else None
        self.losers = [self._lost(claim, eligible=True) for claim in self._eligible[1:]]
        self.losers += [self._lost(claim, eligible=False) for claim in resolver.passed_over(entity, field)]

    def why_it_won(self) -> Selection:
        """What set the winner apart from the next best claim."""
        assert self.winner
        if self.winner.decision:
            return Selection("correction", "a correction beats every source")
        if self._eligible[1:]:
            return self.losers[0].selection
        for loser in sorted(self.losers, key=lambda loser: not self._differs(loser.claim)):
            if loser.selection.criterion == "with":
                return Selection("with", f"its record gave {self._field.partner}, which it goes with")
            if loser.claim.source_name == self.winner.source_name:
                criterion = self._against_lead(loser.claim)
                return Selection(criterion.name, criterion.said)
        if self.losers:
            return Selection("only", "the only claim of a record that leads")
        return Selection("only", "the only claim")

    def _lost(self, claim: Claim, *, eligible: bool) -> Loser:
        winner, source = self.winner, claim.source
        if source and not (source.definition.combines or self._leads(claim)):
            criterion = self._against_lead(claim)
            how = Selection(criterion.name, f"another record of {source.name} leads: {criterion.said}")
            # A later record supersedes it. One of the same date does not, unless each covers its own part of a lot.
            undecided = criterion.name not in ("newest", "listed") and not _is_polygon(claim)
            return Loser(claim, how, True, undecided and self._differs(claim))
        if not (eligible and winner):
            how = Selection("with", f"it goes with {self._field.partner}, which its record did not give")
        elif winner.decision:
            how = Selection("correction", "a correction beats every source")
        else:
            criterion = selection.deciding(winner, claim, self._resolver.criteria(claim.field))
            how = Selection(criterion.name, criterion.said)
        same_source = winner and winner.record and claim.record and winner.source_name == claim.source_name
        other_record = bool(same_source and _key(winner) != _key(claim))
        return Loser(claim, how, other_record, not other_record and self._differs(claim))

    def _differs(self, claim: Claim) -> bool:
        return self.winner is not None and claim.value != self.winner.value

    def _leads(self, claim: Claim) -> bool:
        lead = self._standing[str(claim.source_name)][0].record
        return bool(claim.record and lead.origin(claim.field) == claim.record.origin(claim.field))

    def _against_lead(self, claim: Claim) -> selection.Criterion:
        assert claim.source
        lead = self._standing[claim.source.name][0]
        return selection.deciding(lead, claim, self._resolver.record_order(claim.source, self._entity))


def _key(claim: Claim | None) -> str | None:
    return claim.record.key if claim and claim.record else None


def _is_polygon(claim: Claim) -> bool:
    return bool(claim.record and claim.record.link and claim.record.link.share)
