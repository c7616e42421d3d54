"""From what a person types to a decision, and from a decision to a run.

The functions here only find what was meant. Whether it may be done is for the decision's own `check`, in `record`.
"""

from collections.abc import Callable, Container, Sequence

from msgspec.structs import replace

from muniment.build.editions import judged, with_citations
from muniment.build.project import settled, view_of
from muniment.build.series import Verdicts, advance
from muniment.build.workers import Workers
from muniment.model.captures import Capture
from muniment.model.clock import END_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.decisions.captures import AcceptDecision, WithdrawDecision
from muniment.model.decisions.deliveries import DismissDecision
from muniment.model.decisions.entities import MergeDecision, SplitDecision
from muniment.model.decisions.records import MatchDecision, UnmatchDecision
from muniment.model.decisions.reverts import RevertDecision
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.entities import Entity
from muniment.resolve.find import find_captures, find_entity, spellings
from muniment.resolve.records import KeyHistory
from muniment.resolve.view import StoreView, find_run
from muniment.store.transaction import Transaction
from muniment.support.columns import texts, without_zero_fraction
from muniment.support.errors import InputError, NotFoundError
from muniment.support.work import Progress


def record(run: Transaction, decision: Decision, permit: Callable[[Source], None], progress: Progress) -> Run:
    """Check a decision and commit it. Raises InputError if it is refused.

    A source whose captures it lets in or shuts out is built again. `permit` is asked before its stored rules are run.
    """
    view = view_of(run, run.before)
    if decision.entities():
        decision.check(view.of_kind(decision.entity_kind))
    else:  # a revert may undo a decision of any kind
        for own in view.kinds_ever_decided():
            decision.check(own)
    if not decision.reason.strip():
        raise InputError("A decision needs a reason.", "Say why, with --reason.")
    decision = replace(decision, run=run.position, run_id=run.id, actor=run.actor, time=run.started)
    address = run.store.blobs.put_json(decision)
    state = decision.amend(replace(run.before, decisions=(*run.before.decisions, address)))

    before, after = view.decisions.standing, view_of(run, state).decisions.standing
    sources = []
    for source in run.sources.values():
        was, now = Verdicts.of(source.name, before), Verdicts.of(source.name, after)
        verdicts_changed = (was.accepted, was.withdrawn) != (now.accepted, now.withdrawn)
        if verdicts_changed or not all(table.is_intact for table in source.tables):
            permit(source)
            if source.definition.cites:
                source = judged(run.store, source.definition, source.captures, source, now, progress)
            else:
                source = advance(run.store.blobs, source.definition, source.captures, source, now, progress)
        sources.append(replace(source, withdrawn=now.source_withdrawn))
    sources = with_citations(run.store.blobs, sources, run.sources, progress, permit)
    return run.commit(decision.kind, settled(run, state, sources, Workers(progress)))


def accept(view: StoreView, given: str, reason: str, partial: bool) -> AcceptDecision:
    """Accept the oldest held capture that can be read. Any later one is then judged against it.

    Of a worker's it is the latest, since each complete run takes the place of those before it.
    """
    holding = {source.name for source, capture in find_captures(view, given) if capture.is_held}
    source, captures = _source_or_captures(view, given, among=holding)
    held = [capture for capture in captures or source.captures if capture.is_held]
    if not held:
        advice = "A source or release that is missing from muniment.toml is put back or withdrawn, not accepted."
        raise NotFoundError(f"No publication of {given} is held.", advice)
    readable = [capture for capture in held if capture.hold and capture.hold.readable]
    in_order = sorted(readable or held, key=lambda capture: capture.order)
    meant = in_order[-1] if source.definition.traits.repairs_by_capture else in_order[0]
    return AcceptDecision(reason=reason, source=source.name, captures=(meant.number,), partial=partial)


def withdraw(view: StoreView, given: str, reason: str) -> WithdrawDecision:
    """Withdraw the source, or the one capture, that `given` names. A worker's repairs of it go with it."""
    source, captures = _source_or_captures(view, given)
    live = [capture for capture in captures if capture.status in ("accepted", "held")]
    if not live:
        live = [capture for capture in captures if capture.status == "replaced"]
    originals = _originals(view, source) if live else {}
    named = {capture.number for capture in live}
    live = [capture for capture in live if originals.get(capture.number) not in named]
    if len(live) > 1:
        choices = [f"{source.name}#{capture.number + 1} ({capture.date}, {capture.status})" for capture in live]
        raise InputError(f'"{given}" could mean several captures.', f"Say which: {', '.join(choices)}.")
    contributes = bool(live) if captures else not source.withdrawn
    if not contributes:
        raise InputError(f"{given} already contributes nothing.", "See `muniment log`.")
    numbers = [capture.number for capture in live]
    repairs = [repair for repair, original in originals.items() if original in numbers]
    return WithdrawDecision(reason=reason, source=source.name, captures=(*numbers, *repairs))


def _originals(view: StoreView, source: Source) -> dict[int, int]:
    """For each of a worker's captures that only stamps an earlier one's pages again, the number of the first such."""
    fetched: dict[int, set[tuple[str, str]]] = {}
    originals = {}
    for capture in source.captures:
        if capture.stamps and capture.envelope and capture.status in ("accepted", "held"):
            pages = {(page.address, page.time) for page in view.store.envelope(capture.envelope)}
            if earlier := [number for number, others in fetched.items() if pages <= others]:
                originals[capture.number] = earlier[0]
            else:
                fetched[capture.number] = pages
    return originals


def _source_or_captures(view: StoreView, given: str, among: Container[str] = ()) -> tuple[Source, list[Capture]]:
    """The source, and the captures of it that were named. There are none if the source itself was.

    Where several sources share a file, those `among` these are the ones that could be meant.
    """
    if any(ref.name == given for ref in view.whole.sources):
        return view.source(given), []
    found = find_captures(view, given)
    if not found:
        return view.source(given), []  # raises, and suggests a source's name
    found = [(source, capture) for source, capture in found if source.name in among] or found
    if len({source.name for source, _ in found}) > 1:
        choices = ", ".join(f"{source.name}#{capture.number + 1}" for source, capture in found)
        raise InputError(f'Several sources have the capture "{given}".', f"Say which: {choices}.")
    source, _ = found[0]
    return source, [capture for _, capture in found]


def kind_of_record(view: StoreView, given: str) -> StoreView:
    """The view of the kind that the record `given`, written SOURCE:KEY, is about."""
    name, colon, _ = given.partition(":")
    if not colon:
        return view  # the decision says what is wrong
    return view.of_kind(view.source(name).definition.kind)


def match(view: StoreView, given: str, entity: str, reason: str) -> MatchDecision:
    """Attach the record `given`, written SOURCE:KEY, to an entity."""
    source, key, named = _record(view, given)
    target = _entity_in(view, entity, source.definition.jurisdiction)
    if source.links and len(named) > 1:
        raise InputError(
            f"{given} lies over {len(named):,} entities, and a match would take it from all but one.",
            "Give that one its value with `muniment correct`, or revert the `unmatch` that detached it.",
        )
    return MatchDecision(
        reason=reason,
        source=source.name,
        key=key,
        jurisdiction=target.jurisdiction,
        entity=target.id,
        effective=_day_of_split(view, source, key, target),
    )


def _day_of_split(view: StoreView, source: Source, key: str, target: Entity) -> str | None:
    """A record that goes from a split's parent to its child does so when the child comes to exist."""
    decisions = view.on(END_OF_TIME).decisions
    split = decisions.children.get(target)
    if not split or split.entity == target.id:
        return None
    for row in KeyHistory(view.blobs, source, [key], []).records():
        if decisions.attach(source.definition, key, row.entity) == split.entity:
            return split.begins
    return None


def unmatch(view: StoreView, given: str, entity: str | None, reason: str) -> UnmatchDecision:
    """Detach the record `given` from an entity, which need not be named if the record has only one."""
    source, key, named = _record(view, given)
    here = source.definition.jurisdiction
    targets = {view.decisions.attach(source.definition, key, name) for name in named}
    attached = sorted(target for target in targets if target)
    meant = attached if entity is None else spellings(entity.strip().removeprefix(f"{here}/"))
    chosen = [name for name in attached if name in meant]
    if not attached:
        raise InputError(f"{given} is attached to no entity.", "Attach it with `muniment match`.")
    if len(chosen) != 1:
        raise InputError(f"{given} is attached to {', '.join(attached)}.", "Name one of them.")
    return UnmatchDecision(reason=reason, source=source.name, key=key, jurisdiction=here, entity=chosen[0])


def _record(view: StoreView, given: str) -> tuple[Source, str, set[str]]:
    """The source, the key, and the entities that its rows name today, or else when they last stood."""
    name, colon, typed = given.partition(":")
    if not colon:
        raise InputError(f'"{given}" is not a record.', "Write SOURCE:KEY, as `muniment show` lists it.")
    source = view.source(name)
    if source.definition.kind != view.kind:
        own = view.of_kind(source.definition.kind).kind_name
        raise InputError(f"{name} is a source of the kind {own}, not {view.kind_name}.", "Leave out --kind.")
    key_history = KeyHistory(view.blobs, source, spellings(typed), [])
    for key in spellings(typed):
        if key not in key_history.versions:
            continue
        _, today = key_history.in_force(key, view.as_of) or (0, [])
        for rows in (today, *reversed(key_history.versions[key].values())):
            if rows:
                return source, key, {row.entity for row in rows}
    raise NotFoundError(
        f'{name} has no record with the key "{typed}".', "`muniment show ENTITY` lists an entity's records."
    )


def merge(view: StoreView, retired: str, survivor: str, reason: str, effective: str | None) -> MergeDecision:
    """Merge one entity into another of its jurisdiction."""
    first, _ = find_entity(view, retired, [])
    second = _entity_in(view, survivor, first.jurisdiction)
    return MergeDecision(
        reason=reason, jurisdiction=first.jurisdiction, entity=first.id, successors=(second.id,), effective=effective
    )


def split(view: StoreView, parent: str, children: Sequence[str], reason: str, effective: str) -> SplitDecision:
    """Split an entity into children, whose ids may be new."""
    entity, _ = find_entity(view, parent, [])
    here = entity.jurisdiction
    written = texts(child.strip().removeprefix(f"{here}/") for child in children)
    ids = tuple(dict.fromkeys(without_zero_fraction(written).to_pylist()))
    return SplitDecision(reason=reason, jurisdiction=here, entity=entity.id, successors=ids, effective=effective)


def _entity_in(view: StoreView, given: str, jurisdiction: str) -> Entity:
    if given.partition("/")[0] not in view.jurisdictions:
        given = f"{jurisdiction}/{given}"
    entity, _ = find_entity(view, given, [])
    if entity.jurisdiction != jurisdiction:
        raise InputError(
            f"{entity} is not in {jurisdiction}.", "Records and entities are joined within one jurisdiction."
        )
    return entity


def dismiss(view: StoreView, given: str, reason: str) -> DismissDecision:
    """Dismiss the delivery of the run that `given` names."""
    return DismissDecision(reason=reason, delivery=find_run(view.store, given).position)


def revert(view: StoreView, given: str, reason: str) -> RevertDecision:
    """Undo the decision of the run that `given` names."""
    return RevertDecision(reason=reason, reverts=find_run(view.store, given).position)
