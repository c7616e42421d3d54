"""Purging. One run names the captures; then whatever the ledger no longer names is removed; then a run says so.

No other run can commit between the two, so nothing that a writer is about to name can be removed under it.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build.tabulate import Tabulator
from muniment.model import clock
from muniment.model.captures import Capture
from muniment.model.decisions.retention import HoldDecision
from muniment.model.deliveries import BACKFILL
from muniment.model.names import field_name
from muniment.model.retention import Purge
from muniment.model.runs import Subject
from muniment.model.seals import SEAL, Sealing
from muniment.model.state import Source
from muniment.proof.inventory import Inventory
from muniment.resolve.find import find_captures
from muniment.resolve.view import StoreView
from muniment.retain.cited import refuse_cited
from muniment.retain.holds import protected
from muniment.store import Store
from muniment.store.failed_runs import kept_blobs
from muniment.store.sweep import dependants
from muniment.support.errors import DamageError, InputError, ProtectedError
from muniment.support.work import quietly, scratch

Chosen = list[tuple[Source, Capture]]
_FAILED = "#failed"
"""After a source's name, it means only the bytes of that source's failed runs."""


class PurgePlan(NamedTuple):
    """What a purge would record and remove, and the fields that it would leave `unanswered` in earlier runs."""

    purge: Purge
    captures: Chosen
    blobs: list[str]
    """What would be removed."""
    shared: int
    """How many of their pages stay, since a surviving capture has the same."""
    unanswered: list[str]


def choose(view: StoreView, targets: Sequence[str]) -> Chosen:
    """The captures that a user names, each once. A source's name stands for all of its captures."""
    found: dict[tuple[str, int], tuple[Source, Capture]] = {}
    for given in targets:
        for source, capture in _named(view, given):
            found[source.name, capture.number] = source, capture
    return list(found.values())


def _named(view: StoreView, given: str) -> Chosen:
    is_source = any(ref.name == given for ref in view.whole.sources)
    if not is_source and any(given.removesuffix(_FAILED) in sources for sources, _ in kept_blobs(view.store)):
        return []  # a failed run has no capture
    named = [] if is_source else find_captures(view, given)
    if not named:
        source = view.source(given)
        return [(source, capture) for capture in source.captures]
    if len({capture.address for _, capture in named}) > 1:
        choices = ", ".join(f"{source.name}#{capture.number + 1} ({capture.date})" for source, capture in named)
        raise InputError(f'"{given}" could mean several captures.', f"Say which: {choices}.")
    return named


def refuse_protected(view: StoreView, chosen: Chosen) -> None:
    """Raise ProtectedError for a capture that is not withdrawn, is within `retain_years`, or is under a hold."""
    live = [(source, capture) for source, capture in chosen if not capture.is_gone]
    for source, capture in live:
        if not (source.withdrawn or capture.status in ("withdrawn", "dropped")):
            whole = len([one for one, _ in chosen if one is source]) == len(source.captures)
            name = source.name if whole else f"{source.name}#{capture.number + 1}"
            raise ProtectedError(
                f"{name} has not been withdrawn.", f'First run `muniment withdraw {name} --reason "…"`.'
            )
        if years := view.state.retain_years:
            refuse_retained(view.store, source, capture, years)
    refuse_cited(view, live)
    holds = {one.run: one for own in view.kinds_ever_decided() for one in own.decisions.standing_of(HoldDecision)}
    for decision in holds.values():
        under = protected(view, decision)
        for source, capture in live:
            if (source.name, capture.number) not in under:
                continue
            held = decision.source or f"{decision.kind_in_words(view)}{decision.held}"
            raise ProtectedError(
                f"{capture.name} of {source.name} is under the hold on {held}, "
                f'by {decision.actor}: "{decision.reason}".',
                f"If that hold has ended, run `muniment revert {decision.run}`.",
            )


def refuse_retained(store: Store, source: Source, capture: Capture, years: int) -> None:
    """Raise ProtectedError if a capture was recorded less than so many years ago."""
    collected = date.fromisoformat(clock.day_of(_recorded(store, capture)))
    until = f"{min(collected.year + years, 9999):04d}{collected.isoformat()[4:]}"
    if clock.day_of(clock.now()) < until:
        problem = f"{capture.name} of {source.name} is kept until {until}, by retain_years = {years}."
        raise ProtectedError(problem, "Wait, or shorten that time with `muniment retain`.")


def _recorded(store: Store, capture: Capture) -> str:
    """A later run's slow clock must not shorten retention, so only a time that is still to come is doubted."""
    run = store.ledger.entry(capture.run).run
    return store.times.of(run) if clock.is_ahead(run.time) else run.time


def survey(
    view: StoreView, chosen: Chosen, spared: set[str], reason: str, permit: Callable[[Source], None]
) -> PurgePlan:
    """Work out what purging these captures would remove, and which fields it would leave unknown."""
    live = [(source, capture) for source, capture in chosen if not capture.is_gone]
    named = {(source.name, capture.number) for source, capture in live}
    sources = {source.name: source for source, _ in live}
    replies = {name: _replies_needed(view, source, named, permit) for name, source in sources.items() if source.replies}
    purge = Purge(
        captures=tuple(sorted(named)),
        reason=reason,
        links=tuple(_links(view, named) | _reference_links(view, named)),
        subjects=(*quoting_plans(view, set(sources)), *_late_seals(view, named)),
        replies=replies,
    )
    supposed = view.store.reopened(supposing=purge)
    after = needed(supposed)
    for source, capture in live:
        if capture.address in after.blobs:
            problem = f"The bytes of {capture.name} ({source.name}) are also {after.blobs[capture.address]}."
            raise ProtectedError(problem, "They cannot go while that stays. Withdraw it, and purge both at once.")
    pages = {page.address for _, capture in live if capture.envelope for page in view.store.envelope(capture.envelope)}
    keys = list(view.store.objects.walk("blobs"))
    staying = after.blobs.keys() | spared
    doomed = [key for key in keys if view.blobs.address_at(key) not in staying]
    for address in dependants(view.blobs, after.blobs, keys):
        if view.blobs.problem(address):
            raise DamageError(
                f"{after.blobs[address]} is kept as a delta of what would be purged, and cannot be read.",
                "Run `muniment verify`, and mend it first or purge it too. Nothing was removed.",
            )
    places = {source.definition.jurisdiction for source in sources.values()}
    unknown = _left_unknown(StoreView.at(supposed), places)
    return PurgePlan(
        purge=purge, captures=chosen, blobs=doomed, shared=len(pages & staying), unanswered=sorted(unknown)
    )


def spared_by(view: StoreView, targets: Sequence[str], chosen: Chosen) -> set[str]:
    """The blobs of the failed runs of other sources. Raises ProtectedError if one is a capture that is to go."""
    names = {*(target.removesuffix(_FAILED) for target in targets), *(source.name for source, _ in chosen)}
    others = [(sources[0], kept) for sources, kept in kept_blobs(view.store) if names.isdisjoint(sources)]
    for source, capture in chosen:
        for other, kept in others:
            if capture.address in kept and not capture.is_gone:
                raise ProtectedError(
                    f"The bytes of {capture.name} ({source.name}) are also those of a failed run of {other}.",
                    f"They cannot go while that stays. To purge both at once, name {other}{_FAILED} too.",
                )
    return {address for _, kept in others for address in kept}


def _left_unknown(view: StoreView, jurisdictions: set[str]) -> set[str]:
    """The fields, of every kind that there has been, that some run can no longer be asked about."""
    unknown: set[str] = set()
    if not view.store.gone:
        return unknown
    for jurisdiction in jurisdictions:
        for past in view.revisions(jurisdiction):
            for own in past.kinds():
                unknown.update(field_name(own.kind, field) for field in own.unknown_fields(jurisdiction))
    return unknown


def needed(store: Store) -> Inventory:
    """Every blob that the ledger names. Raises DamageError if it cannot be followed to them all."""
    inventory = Inventory(store)
    for problem in (*inventory.problems, *inventory.unreadable):
        raise DamageError(
            f"The store does not verify. {problem.what}: {problem.problem}", "Mend it first. Nothing was removed."
        )
    return inventory


def _links(view: StoreView, named: set[tuple[str, int]]) -> set[str]:
    """Matches name the entities of the captures that they were made against."""
    found, today = set(), {source.links.address for source in view.every_source() if source.links}
    for past in (own for state in view.past() for own in state.kinds()):
        every = past.sources(withdrawn=True)
        purged = [source for source in every if any((source.name, table.capture) in named for table in source.tables)]
        targets = [one.definition for one in purged if not (one.withdrawn or one.definition.match.via)]
        for source in every:
            via, here = source.definition.match.via, source.definition.jurisdiction
            if via and source.links:
                met = past.closure(via.to) if via.to in past.fields else [via.to]
                if source in purged or any(one.jurisdiction == here and one.fields.keys() & met for one in targets):
                    found.add(source.links.address)
    return found - today


def _reference_links(view: StoreView, named: set[tuple[str, int]]) -> set[str]:
    """The same for references that are filled by place or address, whose links name entities on both sides."""
    found = set()
    for past in view.past():
        every = past.every_source(withdrawn=True)
        purged = [source for source in every if any((source.name, table.capture) in named for table in source.tables)]
        for source in every:
            here = [one.definition for one in purged if one.definition.jurisdiction == source.definition.jurisdiction]
            own = past.of_kind(source.definition.kind)
            for field, links in source.references.items():
                met = own.joined(field)
                if source in purged or any(one.fields.keys() & met.get(one.kind, set()) for one in here):
                    found.add(links.address)
    return found - {links.address for source in view.every_source() for links in source.references.values()}


def quoting_plans(view: StoreView, sources: set[str]) -> Iterator[str]:
    """The samples of a backfill's plan quote the evidence."""
    for run in view.store.ledger.about(BACKFILL):
        if not (run.subject and view.blobs.exists(run.subject)):
            continue
        if sources.intersection(view.blobs.get_json(run.subject, _Quoting).sources):
            yield run.subject


def _late_seals(view: StoreView, named: set[tuple[str, int]]) -> Iterator[str]:
    """With its secrets, a seal would let a guess at a purged record be tested."""
    for run in view.store.ledger.about(SEAL):
        if view.store.gone.has_subject(run):
            continue
        if named.intersection(view.blobs.get_json(str(run.subject), Sealing).captures):
            yield str(run.subject)


class _Quoting(Subject, frozen=True):
    """Any subject of a backfill's runs, read only for the sources that it quotes."""

    sources: tuple[str, ...] = ()


def _replies_needed(
    view: StoreView, source: Source, named: set[tuple[str, int]], permit: Callable[[Source], None]
) -> dict[str, str]:
    """The surviving captures are read again, to see which of the geocoder's replies they ask for."""
    replies = Replies(view.blobs, source.replies)
    surviving = [table for table in source.tables if (source.name, table.capture) not in named]
    with scratch() as folder:
        tabulator = Tabulator(view.store.overlaid(folder).blobs, source.definition, replies, folder, quietly)
        for table in surviving:
            permit(source)
            tabulator.table(replace(source, tables=()), source.captures[table.capture], None)
    return replies.save(only_asked=True)
