"""All that needs a person, on one screen."""

from collections.abc import Iterator

from msgspec.structs import replace

from muniment.explain.amendments import count_amended
from muniment.explain.dangling import dangling, references
from muniment.explain.deliveries import needing_repair, watched
from muniment.explain.doubts import count_doubts
from muniment.explain.pending import lapsed, left_by_splits
from muniment.explain.quarantine import quarantined_aggregates
from muniment.explain.standing import brief_of, source_statuses
from muniment.explain.unmatched import count_unmatched
from muniment.model import clock
from muniment.model.attempts import REFRESH, republishing
from muniment.model.decisions.suppressions import standing_suppressions
from muniment.model.deliveries import Delivery
from muniment.model.reports import Status, StuckTable
from muniment.model.retention import ERASURE_BEGUN, ERASURE_DONE
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.store.gone import owed_erasures, unfinished_removal
from muniment.store.times import clock_warning
from muniment.support.engine import Database
from muniment.support.errors import listed


def status(view: StoreView) -> Status:
    """The sources, tables, decisions and deliveries that need a person. It is `ok` if none does."""
    sources, last_deliveries = source_statuses(view), watched(view)
    counted = view.recent(("status", view.store.ledger.size()), lambda: _counted(view, last_deliveries))
    warning = clock_warning(view.store.ledger, view.store.ledger.entry(view.position).run)
    ailing = any(one.state != "ok" for one in sources)
    tables = _stuck_tables(view, last_deliveries)
    refresh = view.store.attempts.latest([REFRESH]).get(REFRESH)
    owed = list(_owed(view))
    return replace(
        counted,
        ok=counted.ok and not (owed or ailing or tables or warning),
        time=clock.now(),
        sources=sources,
        last_refresh=refresh.time if refresh and not clock.is_ahead(refresh.time) else None,
        tables=tables,
        owed=owed,
        warnings=[warning] if warning else [],
    )


def _counted(view: StoreView, last_deliveries: list[tuple[Run, Delivery]]) -> Status:
    """The part that takes long, and that only a new run or a new day can change."""
    lapses = list(lapsed(view))
    without_entity = [_without_entity(own) for own in view.kinds()]
    unassigned, unmatched = map(sum, zip(*without_entity, strict=True))
    _, naming_nothing = dangling(references(view.kinds()), limit=0)
    with Database() as db:
        deliveries = needing_repair(view, db, last_deliveries)
    doubts = count_doubts(view.kinds())
    amended = count_amended(view)
    return Status(
        ok=not (lapses or unassigned or doubts or amended or deliveries),
        time=clock.now(),
        sources=[],
        last_refresh=None,
        tables=[],
        lapsed=lapses,
        unassigned=unassigned,
        unmatched=unmatched,
        dangling=naming_nothing,
        doubts=doubts,
        amended=amended,
        quarantined_aggregates=quarantined_aggregates(view),
        deliveries=deliveries,
        warnings=[],
    )


def _owed(view: StoreView) -> Iterator[str]:
    """Each erasure that was asked for and is not done, in words."""
    store = view.store
    run = unfinished_removal(store.ledger, store.blobs)
    if run and run.kind in (ERASURE_BEGUN, ERASURE_DONE):
        cause = "was cut short, or is under way" if run.kind == ERASURE_BEGUN else "could not remove locked blobs"
        yield f"The erasure of run {store.gone.erasures[-1].run.position} {cause}."
    standing = {decision.run for decision in standing_suppressions(view.every_decision())}
    for run, owed in owed_erasures(store.ledger, store.blobs, store.gone, standing):
        entities = listed([f"{item.jurisdiction}/{item.entity}" for item in owed.suppressed])
        yield f"The erasure of {entities}, asked for by {run.actor} on {run.time[:10]}: {owed.why}"


def _stuck_tables(view: StoreView, deliveries: list[tuple[Run, Delivery]]) -> list[StuckTable]:
    """A publish that works replaces the one before it, and so any failure to follow that one is past."""
    publishes = {republishing(run.position): (run, one) for run, one in deliveries if one.kind == "publish"}
    stuck = []
    for name, attempt in view.store.attempts.latest(publishes).items():
        run, delivery = publishes[name]
        stuck.append(
            StuckTable(
                target=delivery.target,
                delivery=run.position,
                state="held" if attempt.outcome == "held" else "failed",
                time=attempt.time,
                actor=attempt.actor,
                problem=str(attempt.problem),
                next_step=str(attempt.advice),
            )
        )
    return sorted(stuck, key=lambda table: table.delivery)


def _without_entity(view: StoreView) -> tuple[int, int]:
    """How many records wait for a person, and how many others. Where no decision bears on it, the build has counted."""
    decisions = view.decisions
    decided = {name for name, _ in (*decisions.matched, *decisions.unmatched)}
    redrawn = {place for place, _ in (*decisions.merged, *decisions.split)}
    # A correction may fill a reference that no place or address could.
    corrected = decisions.latest and any(field.across and field.across.rule.via for field in view.state.fields)
    unassigned, unmatched, recount = len(list(left_by_splits(view))), 0, []
    for ref in view.state.sources:
        brief = brief_of(view, ref)
        if brief.withdrawn:
            continue
        may_differ = corrected or ref.jurisdiction in redrawn
        if ref.name in decided or (may_differ and (brief.ambiguous or brief.unmatched)):
            recount.append(view.store.source(ref.address))
        else:
            unassigned += brief.ambiguous
            unmatched += brief.unmatched
    waiting, others = count_unmatched(view, recount)
    return unassigned + waiting, unmatched + others
