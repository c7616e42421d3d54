"""A decision, or whatever else a run recorded, in the words of an answer."""

from typing import Any

from muniment.explain.every_kind import kind_shown
from muniment.model.answers import DecisionInfo, TableInfo
from muniment.model.canonical import short
from muniment.model.decisions import Decision
from muniment.model.deliveries import BACKFILL
from muniment.model.erasure import OWED
from muniment.model.retention import ERASURE_BEGUN
from muniment.model.runs import Run
from muniment.model.seals import SEAL
from muniment.model.tiles import TILES
from muniment.resolve.view import StoreView
from muniment.support.errors import counted


def describe_decision(view: StoreView, decision: Decision) -> DecisionInfo:
    """A decision as answers show it, with the run that reverted it if one did."""
    undone = view.decisions.undone.get(decision.run)
    return DecisionInfo(
        run=decision.run,
        run_id=decision.run_id,
        kind=decision.kind,
        summary=decision.describe(view),
        reason=decision.reason,
        actor=decision.actor,
        time=decision.time,
        evidence=[TableInfo(file.name, file.address) for file in decision.files()],
        reverted_by=undone.run if undone else None,
        effective=decision.begins,
        entity_kind=kind_shown(view.of_kind(decision.entity_kind)) if decision.entities() else None,
    )


def describe_subject(view: StoreView, run: Run) -> str | None:
    """A few words on what a run recorded, if that was not a new state."""
    if not run.subject:
        if run.rewinds:
            return "carrying on from this clock, after a run that was dated ahead of it"
        return None
    if view.store.gone.has_subject(run):
        return "(purged)"
    subject = view.blobs.get_json(run.subject, dict[str, Any])
    if run.topic == TILES:
        return f"{subject['making']['tileset']}, {subject['tiles']:,} tiles"
    if run.topic == SEAL:
        return f"{counted(len(run.seals), 'table')}, for a bundle"
    if run.kind in (ERASURE_BEGUN, OWED):
        return f"what run {subject['suppression']} suppressed"
    if "reason" in subject:
        named = subject.get("key") or ", ".join(f"{name}#{number + 1}" for name, number in subject["captures"])
        return f'{named}: "{subject["reason"]}"'
    if run.topic == BACKFILL:
        return f"plan {short(subject.get('plan', run.subject))}"
    said = " for ".join(str(subject[name]) for name in ("name", "target", "recipient") if name in subject)
    if subject.get("withheld"):
        return f"{said}, with withheld files"
    return said
