"""What a build leaves for `status`: the outcome for each source that it tried. Each function returns its warnings."""

from collections.abc import Mapping, Sequence

from muniment.acquire.offer import Offer
from muniment.api.offers import Offers
from muniment.build.tried import Tried
from muniment.model.reports import Built, Held
from muniment.model.runs import Run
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
        tried.note(name, "failed", failure.reasons[0], failure.advice)
    if not offers.refresh and tried.repeats():
        return []
    return tried.record()


def note_behind(store: Store, actor: str | None, offers: Offers, held: Held) -> list[str]:
    tried = Tried(store, actor)
    for name in offers.due():
        tried.note(name, "held", f"the project file was behind the store: {held.reasons[0]}", held.advice)
    return tried.record()


def note_stopped(store: Store, actor: str | None, offers: Offers) -> list[str]:
    """The error's own words may quote a cell, so they are not kept."""
    tried = Tried(store, actor)
    for name in offers.due():
        tried.note(name, "failed", "the build stopped at an error", "`muniment build --plan --refresh` shows it.")
    return tried.record()
