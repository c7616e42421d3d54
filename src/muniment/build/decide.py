"""Decisions about sources, records and entities: each is checked against the store, then recorded as a run."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from muniment.build.project import settled, view_of
from muniment.build.reverts import refuse_unsound_revert
from muniment.build.series import Verdicts, advance
from muniment.build.workers import Workers
from muniment.model.captures import Capture
from muniment.model.clock import END_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.deliveries import DELIVERY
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
    """`permit` is asked before a source's stored rules are run."""
    if not decision.reason.strip():
        raise InputError("A decision needs a reason.", "Say why, with --reason.")
    decision = replace(decision, run=run.position, run_id=run.id, actor=run.actor, time=run.started)
    state = replace(run.before, decisions=(*run.before.decisions, run.store.blobs.put_json(decision)))
    state = replace(state, retain_years=decision.years) if decision.kind == "retain" else state
    before, after = (view_of(run, side).decisions.standing for side in (run.before, state))
    sources = []
    for source in run.sources.values():
        was, now = Verdicts.of(source.name, before), Verdicts.of(source.name, after)
        if (was.accepted, was.withdrawn) != (now.accepted, now.withdrawn) or any(table.lost for table in source.tables):
            permit(source)
            source = advance(run.store.blobs, source.definition, source.captures, source, now, progress)
        sources.append(replace(source, withdrawn=now.source_withdrawn))
    return run.commit(decision.kind, settled(run, state, sources, Workers(progress)))


def accept(view: StoreView, given: str, reason: str, partial: bool) -> Decision:
    """The oldest held capture. Any later one is then judged against it."""
    source, captures = _source_or_captures(view, given)
    held = [capture for capture in captures or source.captures if capture.status == "held"]
    if not held:
        advice = "A source or release that is missing from muniment.toml is put back or withdrawn, not accepted."
        raise NotFoundError(f"No publication of {given} is held.", advice)
    capture = min(held, key=lambda capture: (not (capture.hold and capture.hold.readable), capture.order))
    if capture.hold and not capture.hold.readable:
        advice = (
            f"Supply a sound file, or set this one aside with `muniment withdraw {source.name}#{capture.number + 1}`."
        )
        reasons = "; ".join(view.blobs.get_json(capture.hold.reasons, list[str]))
        raise InputError(f"{capture.name} cannot be accepted: {reasons}.", advice)
    if partial and capture.hold and capture.hold.cut:
        raise InputError(
            f"If {capture.name} is only a part, then its last row may have lost its end, and give a wrong value.",
            "Get the file again. Or remove that row, build, and accept the rest.",
        )
    return Decision("accept", reason, source=source.name, captures=(capture.number,), partial=partial)


def withdraw(view: StoreView, given: str, reason: str) -> Decision:
    source, captures = _source_or_captures(view, given)
    live = [capture for capture in captures if capture.status in ("accepted", "held")] or [
        capture for capture in captures if capture.status == "replaced"
    ]
    if len(live) > 1:
        choices = ", ".join(
            f"{source.name}#{capture.number + 1} ({capture.date}, {capture.status})" for capture in live
        )
        raise InputError(f'"{given}" could mean several captures.', f"Say which: {choices}.")
    if (captures and not live) or (not captures and source.withdrawn):
        raise InputError(f"{given} already contributes nothing.", "See `muniment log`.")
    return Decision("withdraw", reason, source=source.name, captures=tuple(capture.number for capture in live))


def _source_or_captures(view: StoreView, given: str) -> tuple[Source, list[Capture]]:
    found = [] if any(ref.name == given for ref in view.state.sources) else find_captures(view, given)
    if len({source.name for source, _ in found}) > 1:
        choices = ", ".join(f"{source.name}#{capture.number + 1}" for source, capture in found)
        raise InputError(f'Several sources have the capture "{given}".', f"Say which: {choices}.")
    return (found[0][0], [capture for _, capture in found]) if found else (view.source(given), [])


def match(view: StoreView, given: str, entity: str, reason: str) -> Decision:
    source, key, named = _record(view, given)
    target = _unretired(view, entity, source.definition.jurisdiction)
    if source.links and len(named) > 1:
        raise InputError(
            f"{given} lies over {len(named):,} entities, and a match would take it from all but one.",
            "Give that one its value with `muniment correct`, or revert the `unmatch` that detached it.",
        )
    # A record that goes from a split's parent to its child does so when the child comes to exist.
    decisions = view.on(END_OF_TIME).decisions
    split = decisions.children.get(target)
    ever = (record.entity for record in KeyHistory(view.blobs, source, [key], []).records())
    attached = {decisions.attach(source.definition, key, name) for name in ever}
    since = split.effective if split and split.entity in attached - {target.id} else None
    return Decision(
        "match",
        reason,
        source=source.name,
        key=key,
        jurisdiction=target.jurisdiction,
        entity=target.id,
        effective=since,
    )


def unmatch(view: StoreView, given: str, entity: str | None, reason: str) -> Decision:
    source, key, named = _record(view, given)
    here = source.definition.jurisdiction
    attached = sorted({target for name in named if (target := view.decisions.attach(source.definition, key, name))})
    meant = attached if entity is None else spellings(entity.strip().removeprefix(f"{here}/"))
    chosen = [name for name in attached if name in meant]
    if len(chosen) != 1:
        advice = "Name one of them." if attached else "Attach it with `muniment match`."
        raise InputError(f"{given} is attached to {', '.join(attached) or 'no entity'}.", advice)
    return Decision("unmatch", reason, source=source.name, key=key, jurisdiction=here, entity=chosen[0])


def _record(view: StoreView, given: str) -> tuple[Source, str, set[str]]:
    """The source, the key, and the entities that its rows name today, or else when they last stood."""
    name, colon, typed = given.partition(":")
    if not colon:
        raise InputError(f'"{given}" is not a record.', "Write SOURCE:KEY, as `muniment show` lists it.")
    source = view.source(name)
    key_history = KeyHistory(view.blobs, source, spellings(typed), [])
    for key in (key for key in spellings(typed) if key in key_history.versions):
        _, rows = key_history.in_force(key, view.as_of) or (0, [])
        for latest in (rows, *reversed(key_history.versions[key].values())):
            if latest:
                return source, key, {row.entity for row in latest}
    raise NotFoundError(
        f'{name} has no record with the key "{typed}".', "`muniment show ENTITY` lists an entity's records."
    )


def merge(view: StoreView, retired: str, survivor: str, reason: str, effective: str | None) -> Decision:
    first = _unretired(view, retired)
    second = _unretired(view, survivor, first.jurisdiction)
    if first == second:
        raise InputError(f"{first} cannot be merged into itself.", "Name two entities.")
    return Decision(
        "merge", reason, jurisdiction=first.jurisdiction, entity=first.id, successors=(second.id,), effective=effective
    )


def split(view: StoreView, parent: str, children: Sequence[str], reason: str, effective: str) -> Decision:
    here, name = _unretired(view, parent)
    written = texts(child.strip().removeprefix(f"{here}/") for child in children)
    ids = tuple(dict.fromkeys(without_zero_fraction(written).to_pylist()))
    if not all(ids) or not set(ids) - {name}:
        raise InputError("A split needs a child other than its parent.", "Name the new ids.")
    decisions = view.on(END_OF_TIME).decisions
    for child in ids:
        if decisions.retirement(here, child) and decisions.survivor(here, child) != name:
            raise InputError(
                f"{here}/{child} is retired.", "Revert the decision that retired it, or choose another id."
            )
    return Decision("split", reason, jurisdiction=here, entity=name, successors=ids, effective=effective)


def _unretired(view: StoreView, given: str, jurisdiction: str | None = None) -> Entity:
    qualified = (
        given if jurisdiction is None or given.partition("/")[0] in view.jurisdictions else f"{jurisdiction}/{given}"
    )
    entity, _ = find_entity(view, qualified, [])
    if jurisdiction not in (None, entity.jurisdiction):
        raise InputError(
            f"{entity} is not in {jurisdiction}.", "Records and entities are joined within one jurisdiction."
        )
    if decision := view.on(END_OF_TIME).decisions.retirement(*entity):
        raise InputError(
            f"{entity} was retired{f' from {decision.effective}' * bool(decision.effective)} by run {decision.run}.",
            f"Use {' or '.join(decision.successors)}.",
        )
    return entity


def dismiss(view: StoreView, given: str, reason: str) -> Decision:
    run = find_run(view.store, given)
    if run.topic != DELIVERY:
        raise InputError(f"Run {run.position} is a {run.kind}, not a delivery.", "`muniment deliveries` lists them.")
    return Decision("dismiss", reason, delivery=run.position)


def revert(view: StoreView, given: str, reason: str) -> Decision:
    run = find_run(view.store, given)
    if not run.decisions:
        advice = "To undo a build, restore the rule and build again, or withdraw the capture."
        raise InputError(f"Run {run.position} is a {run.kind}, not a decision.", advice)
    if run.kind == "retain":
        raise InputError(f"Run {run.position} shortened `retain_years`.", "Raise it in muniment.toml, and build.")
    if undone := view.decisions.undone.get(run.position):
        raise InputError(f"Run {run.position} was already reverted.", f"To restore it, revert run {undone.run}.")
    decision = Decision("revert", reason, reverts=run.position)
    refuse_unsound_revert(view, decision)
    return decision
