"""Decisions. Each takes a reason, records its actor, and can be reverted."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from muniment.api.base import Base, Day, StrPath
from muniment.model import clock
from muniment.model.decisions import Decision
from muniment.model.decisions.retention import RetainDecision
from muniment.model.reports import Decided
from muniment.model.state import Source
from muniment.project import load
from muniment.resolve.view import StoreView
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import UncheckedError


class Deciding(Base):
    def accept(self, source: str, *, reason: str, partial: bool = False, trust: bool = False) -> Decided:
        """Let a held publication in. A partial one ends no claims."""
        from muniment.build.decide import accept

        return self._decide(lambda view: accept(view, source, reason, partial), trust=trust)

    def withdraw(self, target: str, *, reason: str, plan: bool = False, trust: bool = False) -> Decided:
        """Stop a source or a capture from contributing. Its evidence stays.

        With `plan`, nothing is recorded, and the warnings name any capture that would come back.
        """
        from muniment.build.decide import withdraw
        from muniment.explain.consequences import foreseen
        from muniment.explain.describe_runs import describe_decision

        if plan:
            decision = withdraw(view := self._view(), target, reason)
            return Decided(None, None, describe_decision(view, decision), [], list(foreseen(view, decision)))
        return self._decide(lambda view: withdraw(view, target, reason), trust=trust)

    def correct(
        self,
        entity: str,
        field: str,
        value: str,
        *,
        reason: str,
        evidence: StrPath | None = None,
        expect: str | None = None,
    ) -> Decided:
        from muniment.build.correct import Request, correct, store_evidence

        files = [store_evidence(self._store().blobs, Path(evidence))] if evidence else []
        return self._decide(lambda view: correct(view, [Request(entity, field, str(value), expect)], reason, files)[0])

    def correct_table(
        self,
        table: StrPath,
        *,
        reason: str,
        key: str | None = None,
        evidence: StrPath | None = None,
        skip_stale: bool = False,
    ) -> Decided:
        """From a table with the columns entity, field, value and expected."""
        from muniment.build.correct import correct, read_requests, store_evidence

        blobs = self._store().blobs
        skipped: list[str] = []
        files = [store_evidence(blobs, Path(file)) for file in (table, evidence) if file]
        requests = read_requests(blobs, files[0], key)

        def make(view: StoreView) -> Decision:
            decision, skipped[:] = correct(view, requests, reason, files, skip_stale=skip_stale)
            return decision

        decided = self._decide(make)
        return replace(decided, warnings=[*(f"Skipped {problem}." for problem in skipped), *decided.warnings])

    def match(self, record: str, entity: str, *, reason: str) -> Decided:
        """Attach the record SOURCE:KEY to an entity, whatever its match rule says."""
        from muniment.build.decide import match

        return self._decide(lambda view: match(view, record, entity, reason))

    def unmatch(self, record: str, entity: str | None = None, *, reason: str) -> Decided:
        from muniment.build.decide import unmatch

        return self._decide(lambda view: unmatch(view, record, entity, reason))

    def merge(self, retired: str, survivor: str, *, reason: str, effective: Day = None) -> Decided:
        """Without a date, the two were always one."""
        from muniment.build.decide import merge

        day = None if effective is None else clock.parse_day(effective)
        return self._decide(lambda view: merge(view, retired, survivor, reason, day))

    def split(self, parent: str, children: Sequence[str], *, reason: str, effective: Day = None) -> Decided:
        """From a date, by default today. Records stay with the parent until they are matched to a child."""
        from muniment.build.decide import split

        return self._decide(
            lambda view: split(view, parent, children, reason, clock.parse_day(effective or view.as_of))
        )

    def revert(self, run: str | int, *, reason: str, trust: bool = False) -> Decided:
        from muniment.build.decide import revert

        return self._decide(lambda view: revert(view, str(run), reason), trust=trust)

    def dismiss(self, run: str | int, *, reason: str) -> Decided:
        """Stop `status` from watching an export or a publish, such as a table that is no longer in use."""
        from muniment.build.decide import dismiss

        return self._decide(lambda view: dismiss(view, str(run), reason))

    def retain(self, *, reason: str) -> Decided:
        """Agree to the shorter `retain_years` that the project file now has."""
        years = load.load(self.folder).retain_years
        return self._decide(lambda view: RetainDecision(reason=reason, years=years))

    def hold(self, target: str, *, reason: str) -> Decided:
        """Keep all the evidence of an entity or a source from being purged, until this is reverted."""
        from muniment.retain.holds import hold

        return self._decide(lambda view: hold(view, target, reason))

    def _permit(self, trust: bool, source: Source) -> None:
        for code in (mapping.rule.code for mapping in source.definition.mappings):
            if code and not self._trusts(trust, code):
                problem = f"This would run the stored {code.file}, which is not the project's."
                raise UncheckedError(problem, "Run `muniment build` first, or pass --trust.")

    def _decide(self, make: Callable[[StoreView], Decision], *, trust: bool = False) -> Decided:
        from muniment.build.decide import record
        from muniment.build.project import view_of
        from muniment.explain.consequences import consequences
        from muniment.explain.describe_runs import describe_decision

        def attempt(run: Transaction) -> Decided:
            committed = record(run, make(view_of(run, run.before)), partial(self._permit, trust), self._progress)
            view, decision = StoreView.of(run.store, committed), run.store.decision(committed.decisions[0])
            warnings = [*run.take_warnings(), *consequences(view, committed, decision)]
            tokens = decision.tokens()
            return Decided(committed.id, committed.position, describe_decision(view, decision), tokens, warnings)

        return transact(self._view().store, self._actor, attempt)
