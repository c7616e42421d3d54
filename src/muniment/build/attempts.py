"""What a build leaves for `status`: the outcome for each source that it tried. Each function returns its warnings."""

from collections.abc import Collection, Mapping, Sequence

from muniment.acquire.failures import fit_to_keep
from muniment.acquire.offer import Offer
from muniment.build.offers import Offers
from muniment.build.tried import Tried
from muniment.model.attempts import REFRESH, Outcome
from muniment.model.reports import Built, Held
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.store.transaction import Transaction


def note_built(
    run: Transaction,
    offers: Offers,
    offered: Mapping[str, Sequence[Offer]],
    built: Built,
    committed: Run | None,
    *,
    trial: bool,
) -> list[str]:
    """A source whose file is not in this checkout, or whose service was not asked, was not tried."""
    tried = Tried(run.store, run.actor)
    captured = {capture.name for capture in committed.captures} if committed else set()
    for name in offers.due():
        if name not in offered:
            tried.note(name, "unchanged")
    for name, own in offered.items():
        last = own[-1]
        if last.shortfall and not trial:
            advice = f"Run `muniment build {name} --refresh` again."
            tried.note(name, "failed", f"only a part of it could be fetched: {last.shortfall}", advice)
        elif last.address:
            tried.note(name, "new" if name in captured else "unchanged")
    for held in built.held:
        if held.source in offers.failed:
            continue
        if held.capture is None:  # it is missing from the project file
            tried.note(held.source, "held", held.reasons[0], held.advice)
        elif held.capture in (offer.address for offer in offered.get(held.source, ())):
            tried.note(held.source, "held")
    for name, failure in offers.failed.items():
        tried.note(name, "failed", fit_to_keep(failure.reasons[0]), failure.advice)
    if not offers.refresh and tried.repeats():
        return []
    if offers.refresh and not offers.scope.named:
        tried.note(REFRESH, "new" if captured else "unchanged")
    return tried.record()


def note_behind(store: Store, actor: str | None, names: Collection[str], held: Held) -> list[str]:
    problem = f"the last `build --refresh` had a project file that was behind the store: {held.reasons[0]}"
    return _note_all(store, actor, names, "held", problem, f"{held.advice} Give --refresh either way.")


def note_stopped(store: Store, actor: str | None, names: Collection[str]) -> list[str]:
    """The error's own words may quote a cell, so they are not kept."""
    advice = "In that checkout, `muniment build --plan --refresh` shows it. Mend it, and build with --refresh."
    return _note_all(store, actor, names, "failed", "the last `build --refresh` stopped at an error", advice)


def _note_all(
    store: Store, actor: str | None, names: Collection[str], outcome: Outcome, problem: str, advice: str
) -> list[str]:
    """The project file cannot be relied on, so it is the store that says which sources went without."""
    tried = Tried(store, actor)
    for ref in StoreView.at(store).whole.sources:
        is_named = not names or ref.name in names or ref.jurisdiction in names
        if is_named and store.source(ref.address).definition.traits.in_project_file:
            tried.note(ref.name, outcome, problem, advice)
    if not names:
        tried.note(REFRESH, outcome)
    return tried.record()
