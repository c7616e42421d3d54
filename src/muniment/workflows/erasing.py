"""An erasure from end to end: the suppression, the run that announces it, the sweep, and the run with its receipt.

Wherever it is stopped, the same command takes it up again.
"""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from muniment.build.suppress import SuppressRequest, suppress
from muniment.deliver.saving import output_path, save_lines
from muniment.model.decisions.suppressions import SuppressDecision, Suppressed, standing_suppressions
from muniment.model.erasure import OWED, Destroyed, Erased, Erasure, Owed, RedactedFile
from muniment.model.retention import ERASURE_BEGUN, ERASURE_DONE, PURGE, Swept
from muniment.redact.texts import Texts
from muniment.resolve.suppressed_words import withheld_texts
from muniment.resolve.suppression import Suppression
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace
from muniment.retain.erase import (
    Blocked,
    ErasurePlan,
    held_entities,
    kept_whole,
    named_in_prose,
    spared,
    survey,
)
from muniment.retain.purge import needed
from muniment.retain.receipt import is_last_writer, receipt_text, signed
from muniment.store import Store
from muniment.store.gone import owed_erasures, unfinished_removal
from muniment.store.sweep import remove_all_but
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import InputError, counted
from muniment.workflows.carriers import carriers
from muniment.workflows.deciding import decide
from muniment.workflows.suppressing import kind_of_requests

_MOST_LISTED = 1000


def erase(
    workspace: Workspace,
    requests: Sequence[SuppressRequest],
    reason: str,
    *,
    confirm: bool,
    all_text: bool,
    receipt: StrPath | None,
) -> Erased:
    """Say what erasing these entities would destroy and, with `confirm`, destroy it."""
    if not reason.strip():
        raise InputError("An erasure needs a reason.", "Say why, with --reason.")
    workspace.require_marks_built()
    if receipt:
        output_path(workspace, receipt)
    request = _suppression(workspace, requests, reason, confirm=confirm)
    erasing = _Erasing(workspace, request, confirm=confirm, all_text=all_text)
    erased = transact(workspace.store(masked=False), workspace.actor, erasing.begin)
    if not confirm:
        return erased
    if erased.entities:
        erased = erasing.finish(erased)
        file = receipt or workspace.folder / f"erasure-{erased.run}.txt"
        written = save_lines(workspace, file, str(erased.receipt).encode().splitlines())
        erased = replace(erased, receipt_file=written.path)
    erasing.note_what_is_owed()
    return erased


def _suppression(
    workspace: Workspace, requests: Sequence[SuppressRequest], reason: str, *, confirm: bool
) -> SuppressDecision:
    """The request as a suppression. With `confirm` it is recorded, unless one that stands has all of it."""
    view = kind_of_requests(workspace, StoreView.at(workspace.store(masked=False)), requests)
    request = replace(suppress(view, requests, reason), entity_kind=view.kind)
    suppression = Suppression(view, [request])
    reason = Texts(withheld_texts(suppression)).without_their_words(reason)
    request = replace(request, reason=reason, reason_is_personal=False, to_erase=True)
    for decision in standing_suppressions(view.every_decision()):
        if decision.entity_kind == request.entity_kind and set(request.suppressed) <= set(decision.suppressed):
            return replace(request, run=decision.run)
    if not confirm:
        return request
    decided = decide(workspace, lambda _: request, about=lambda latest: latest.of_kind(view.kind))
    return replace(request, run=decided.position or 0)


class _Erasing:
    def __init__(self, workspace: Workspace, request: SuppressDecision, *, confirm: bool, all_text: bool) -> None:
        self._workspace, self._request, self._confirm, self._all_text = workspace, request, confirm, all_text
        self._blocked: list[Blocked] = []
        self._jurisdictions: set[str] = set()

    def begin(self, run: Transaction) -> Erased:
        """Work out the erasure on a stage. If it is confirmed and allowed, store its blobs and announce it."""
        store = run.store.reopened()
        view = StoreView.at(store)
        self._blocked = list(held_entities(view, self._request))
        held = {item for blocked in self._blocked for item in blocked.suppressed}
        request = replace(self._request, suppressed=tuple(one for one in self._request.suppressed if one not in held))
        if not request.suppressed:
            return self._report(view, None)
        with store.staged():
            plan = survey(view, request, request.reason, self._workspace.progress, self._all_text)
            erasure, self._jurisdictions = plan.erasure, plan.jurisdictions
            if why := kept_whole(view, erasure) or named_in_prose(view, request, erasure):
                self._blocked.append(Blocked(request.suppressed, why))
                return self._report(view, None)
            done = {item for one in self._recorded(store) for item in one.suppressed}
            if self._confirm and (erasure.captures or erasure.replaced or not done.issuperset(erasure.suppressed)):
                with store.admitting(plan.after.blobs):
                    run.note(PURGE, ERASURE_BEGUN, erasure)
        return self._report(view, plan)

    def _recorded(self, store: Store) -> list[Erasure]:
        """What this request has erased so far. It may have been run before, and stopped."""
        own, erasures = set(self._request.suppressed), (one.erasure for one in store.gone.erasures)
        return [one for one in erasures if one.suppression == self._request.run and own.intersection(one.suppressed)]

    def _report(self, view: StoreView, plan: ErasurePlan | None) -> Erased:
        erased = Erased(
            entities=[],
            deliveries=self._deliveries(view),
            owed=[f"{self._named(view, blocked.suppressed)}: {blocked.why}" for blocked in self._blocked],
            suppression=self._request.run if self._confirm else None,
        )
        if not plan:
            return erased
        erasures = [*self._recorded(view.store), plan.erasure]
        files, originals = [], []
        for one in {(one.source, one.number): one for erasure in erasures for one in erasure.captures}.values():
            capture = view.source(one.source).captures[one.number]
            copies = tuple(copy.address for copy in one.redaction.copies)
            files.append(RedactedFile(one.source, one.number + 1, capture.name, capture.date, capture.address, copies))
            if capture.is_project_file and (self._workspace.folder / capture.name).exists():
                originals.append(capture.name)
        staying = plan.after.blobs.keys() | spared(view.store, plan.jurisdictions)
        entities = self._names(view, plan.erasure.suppressed)
        return replace(
            erased,
            entities=entities,
            related=max(0, len(plan.erasure.entities) - len(entities)),
            captures=files,
            destroyed=sum((erasure.destroyed for erasure in erasures), Destroyed()),
            blobs=sum(view.blobs.address_at(key) not in staying for key in view.store.objects.walk("blobs")),
            elsewhere=plan.mentions[:_MOST_LISTED],
            more_elsewhere=len(plan.mentions[_MOST_LISTED:]),
            originals=list(dict.fromkeys(originals)),
        )

    def _deliveries(self, view: StoreView) -> list[str]:
        """A line for each earlier copy. Its file or its recipient may be named after the person."""
        sent = carriers(view, self._request)
        if not sent:
            return []
        left = Texts(withheld_texts(Suppression(view, [self._request]))).without_names
        return [
            f"run {one.run}: {one.kind} {left(one.target)}{_to(left(one.recipient or ''))}. {one.next_step}"
            for one in sent
        ]

    def _names(self, view: StoreView, items: Sequence[Suppressed]) -> list[str]:
        kind = self._request.kind_in_words(view)
        return list(dict.fromkeys(f"{kind}{item.jurisdiction}/{item.entity}" for item in items))

    def _named(self, view: StoreView, items: Sequence[Suppressed]) -> str:
        first, *others = self._names(view, items)
        return f"{first} and {len(others):,} more" if others else first

    def finish(self, erased: Erased) -> Erased:
        """Remove whatever the ledger no longer names, and record the receipt."""
        workspace = self._workspace
        store = workspace.store(cached=False, masked=False)
        keys = list(store.objects.walk("blobs"))
        removed, remaining = remove_all_but(
            store, needed(store).blobs.keys() | spared(store, self._jurisdictions), keys
        )
        recorded = self._recorded(store)
        first = next(one for one in store.gone.erasures if one.erasure is recorded[0])
        text, position = receipt_text(first, erased, len(remaining)), store.opened
        if removed or remaining or unfinished_removal(store.ledger, store.blobs) or not is_last_writer(store):
            swept = Swept(removed, len(remaining), receipt=text)
            position = transact(store, workspace.actor, lambda run: run.note(PURGE, ERASURE_DONE, swept)).position
        owed = list(erased.owed)
        if remaining:
            blobs = counted(len(remaining), "blob")
            owed.append(f"{blobs} could not be removed, such as {remaining[0]}. Run this again once they can be.")
        return replace(erased, blobs=removed, owed=owed, run=first.run.position, receipt=signed(store, position, text))

    def note_what_is_owed(self) -> None:
        """So that `status` lists it."""
        store, run = self._workspace.store(masked=False), self._request.run
        noted = [one for _, one in owed_erasures(store.ledger, store.blobs, store.gone, [run])]
        for blocked in self._blocked:
            owed = Owed(suppression=run, suppressed=blocked.suppressed, why=blocked.why)
            if owed not in noted:
                transact(store, self._workspace.actor, partial(Transaction.note, topic=OWED, kind=OWED, subject=owed))


def _to(recipient: str | None) -> str:
    return f" for {recipient}" if recipient else ""
