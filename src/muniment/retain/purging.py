"""A purge from end to end: its plan, the run that announces it, the sweep, and the run that ends it."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from muniment.backfill import applied
from muniment.explain.deliveries import recorded, view_delivered
from muniment.explain.every_kind import joined_sources
from muniment.model.canonical import short
from muniment.model.deliveries import BUNDLE, Disclosure
from muniment.model.reports import Doomed, Purged
from muniment.model.retention import PURGE, PURGE_BEGUN, PURGE_DONE, Swept
from muniment.model.state import Source
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Workspace
from muniment.retain.purge import choose, needed, refuse_protected, spared_by, survey
from muniment.store.sweep import remove_all_but
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import InputError
from muniment.tiles.runs import drawn_from, runs_of

Captures = set[tuple[str, int]]
"""Each as its source's name and its number."""


def purge(workspace: Workspace, targets: str | Sequence[str], reason: str, *, confirm: bool, trust: bool) -> Purged:
    """Say what purging the targets would destroy and, with `confirm`, destroy it."""
    if not reason.strip():
        raise InputError("A purge needs a reason.", "Say why, with --reason.")

    names = [targets] if isinstance(targets, str) else targets

    def attempt(run: Transaction) -> tuple[Purged, set[str]]:
        view = StoreView.at(run.store.reopened())
        chosen = choose(view, names)
        refuse_protected(view, chosen)
        spared = spared_by(view, names, chosen)
        found = survey(view, chosen, spared, reason, workspace.permitting(trust))
        copies = list(_copies_elsewhere(view, set(found.purge.captures)))
        doomed = [
            Doomed(source.name, one.number + 1, name=one.name, date=one.date, address=one.address, size=one.size)
            for source, one in chosen
        ]
        plan = Purged(
            captures=doomed,
            blobs=len(found.blobs),
            shared_pages=found.shared,
            deliveries=copies,
            unanswered=found.unanswered,
            run=run.note(PURGE, PURGE_BEGUN, found.purge).position if confirm else None,
        )
        return plan, spared

    plan, spared = transact(workspace.store(), workspace.actor, attempt)
    if not confirm:
        return plan
    store = workspace.store(cached=False)
    keys = list(store.objects.walk("blobs"))
    removed, remaining = remove_all_but(store, needed(store).blobs.keys() | spared, keys)
    transact(store, workspace.actor, lambda run: run.note(PURGE, PURGE_DONE, Swept(removed, len(remaining))))
    return replace(plan, blobs=removed, remaining=remaining)


def _copies_elsewhere(view: StoreView, captures: Captures) -> Iterator[str]:
    """A line for each delivery, bundle, backfilled table and tileset that carried something of these captures."""
    for run, delivery in recorded(view):
        then = view_delivered(view, delivery)
        if _rest_on([*then.sources(), *joined_sources(then, delivery.fields)], captures):
            yield _sent(run.position, delivery.kind, delivery.target, delivery.recipient)
    for run in view.store.ledger.about(BUNDLE):
        disclosure = view.blobs.get_json(str(run.subject), Disclosure)
        if captures.intersection(disclosure.captures):
            yield _sent(run.position, "bundle", disclosure.target, disclosure.recipient)
    for run, application in applied.latest(view).values():
        written = applied.written_in(view, application)
        if run.kind == applied.UNDONE or not written:
            continue
        if _rest_on(map(view.earlier(written.position).source, written.drawn_from), captures):
            undo = f"`backfill undo {short(application.plan)}`"
            yield f"run {run.position}: backfill of {written.target}, until {undo}"
    by_tileset = {}
    for entered in reversed(list(runs_of(view.store))):
        drawn = entered.made.drawn
        if drawn and _rest_on(drawn_from(view, entered), captures):
            line = f"run {entered.run.position}: tiles in {drawn.path}, until `tiles build`"
            by_tileset[entered.made.making.tileset] = line
    yield from by_tileset.values()


def _rest_on(sources: Iterable[Source], captures: Captures) -> bool:
    return any((source.name, table.capture) in captures for source in sources for table in source.tables)


def _sent(position: int, kind: str, target: str, recipient: str | None) -> str:
    to = f" for {recipient}" if recipient else ""
    return f"run {position}: {kind} {target}{to}"
