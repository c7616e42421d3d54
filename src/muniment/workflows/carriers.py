"""What left the store with a value before it was suppressed. A suppression cannot call any of it back."""

from collections.abc import Iterable, Iterator

from muniment.backfill import applied
from muniment.explain.deliveries import recorded
from muniment.model.canonical import short
from muniment.model.decisions.suppressions import SuppressDecision, standing_suppressions
from muniment.model.deliveries import BUNDLE, BackfillPlan, Disclosure
from muniment.model.reports import EarlierCopy
from muniment.model.runs import Run
from muniment.resolve.suppressed_files import withheld_captures
from muniment.resolve.suppression import Suppression
from muniment.resolve.view import StoreView
from muniment.tiles.runs import runs_of

_RECALL = "Ask whoever has it to delete it."


def carriers(view: StoreView, decision: SuppressDecision) -> list[EarlierCopy]:
    """The deliveries, bundles, files, tiles and backfilled tables that may hold what it withholds, oldest first."""
    finder = _Finder(view.unmasked(), decision)
    found = [*finder.deliveries(), *finder.disclosures(), *finder.tilesets(), *finder.backfills()]
    return sorted(found, key=lambda carrier: carrier.run)


class _Finder:
    def __init__(self, view: StoreView, decision: SuppressDecision) -> None:
        self._view = view
        self._decision = decision
        self._suppression = suppression = Suppression(view, [decision])
        self._fields: set[tuple[str, str]] = set()
        """By kind, the fields that are withheld of any entity, or may be made from those."""
        for place, own in suppression.entities.items():
            for asked in set(own.values()):
                self._fields |= suppression.spread(place.kind, asked).fields
        self._since = suppression.first_run()

    def _had(self, run: Run, position: int, kind: str, fields: Iterable[str]) -> bool:
        """Whether what a run sent, of these fields as they were at a position, may have had a withheld value."""
        if position < self._since or not self._has_fields(kind, fields):
            return False
        return not self._was_withheld(run)

    def _has_fields(self, kind: str, fields: Iterable[str]) -> bool:
        return not self._fields.isdisjoint((kind, field) for field in fields)

    def _was_withheld(self, run: Run) -> bool:
        then = standing_suppressions(self._view.earlier(run.position).every_decision())
        withheld = {item for one in then if one.entity_kind == self._decision.entity_kind for item in one.suppressed}
        return withheld.issuperset(self._decision.suppressed)

    def deliveries(self) -> Iterator[EarlierCopy]:
        tables = set()
        for run, one in recorded(self._view):
            if one.kind == "publish" and self._has_fields(one.entity_kind, one.fields) and self._was_withheld(run):
                tables.add(one.target)  # this one removed it
            if one.target in tables or not self._had(run, one.position, one.entity_kind, one.fields):
                continue
            next_step = _RECALL
            if one.kind == "publish":
                tables.add(one.target)
                next_step = "The next `muniment publish` removes it."
            yield EarlierCopy(run.position, one.kind, one.target, one.recipient, next_step)

    def disclosures(self) -> Iterator[EarlierCopy]:
        whole = {capture.address for capture in withheld_captures(self._suppression)}
        captures: set[tuple[str, int]] = set()
        for source in self._suppression.sources:
            captures.update((source.name, one.number) for one in source.captures if one.address in whole)
        for run in self._view.store.ledger.about(BUNDLE):
            one = self._view.blobs.get_json(str(run.subject), Disclosure)
            if one.cells is not None:
                has_it = any(self._suppression.withholds(*cell) for cell in one.cells)
            else:
                has_it = not captures.isdisjoint(one.captures)
            if has_it:
                yield EarlierCopy(run.position, run.kind, one.target, one.recipient, _RECALL)

    def tilesets(self) -> Iterator[EarlierCopy]:
        paths = set()
        for run, made in runs_of(self._view.store):
            drawn = made.drawn
            if not drawn or drawn.path in paths:
                continue
            fields = [drawn.drawing.geometry, *drawn.drawing.fields]
            if self._has_fields(drawn.drawing.kind, fields) and self._was_withheld(run):
                paths.add(drawn.path)  # this one removed it
            elif self._had(run, drawn.position, drawn.drawing.kind, fields):
                paths.add(drawn.path)
                next_step = f"`muniment tiles build {made.making.tileset}` removes it. Then clear any cache of tiles."
                yield EarlierCopy(run.position, "tiles", drawn.path, None, next_step)

    def backfills(self) -> Iterator[EarlierCopy]:
        for run, application in applied.latest(self._view).values():
            if run.kind == applied.UNDONE or not self._view.blobs.exists(application.plan):
                continue
            plan = self._view.blobs.get_json(application.plan, BackfillPlan)
            if self._had(run, plan.position, plan.entity_kind, plan.reading.columns.values()):
                undo = f"muniment backfill undo {short(application.plan)}"
                next_step = f"`{undo}` removes what it added. Remove the value from your own columns too."
                yield EarlierCopy(run.position, "backfill", str(plan.target), None, next_step)
