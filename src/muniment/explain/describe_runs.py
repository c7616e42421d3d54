"""A decision, or whatever else a run recorded, in the words of an answer."""

from typing import Any

from muniment.model.answers import DecisionInfo, TableInfo
from muniment.model.canonical import short
from muniment.model.decisions import Decision
from muniment.model.deliveries import BACKFILL
from muniment.model.runs import Run
from muniment.model.tiles import TILES
from muniment.resolve.view import StoreView


def describe_decision(view: StoreView, decision: Decision) -> DecisionInfo:
    undone = view.decisions.undone.get(decision.run)
    return DecisionInfo(
        decision.run,
        decision.run_id,
        decision.kind,
        _summary(view, decision),
        decision.reason,
        decision.actor,
        decision.time,
        [TableInfo(file.name, file.address) for file in decision.evidence],
        undone.run if undone else None,
        decision.effective,
    )


def _summary(view: StoreView, decision: Decision) -> str:
    record, entity = f"{decision.source}:{decision.key}", f"{decision.jurisdiction}/{decision.entity}"
    captures = [view.source(str(decision.source)).captures[number] for number in decision.captures]
    subject = (
        ", ".join(f"{capture.name} ({capture.date}) of {decision.source}" for capture in captures) or decision.source
    )
    first = decision.corrections[0] if len(decision.corrections) == 1 else None
    corrected = (
        f"{first.field} of {first.jurisdiction}/{first.entity} to {first.value}"
        if first
        else f"{len(decision.corrections):,} values"
    )
    since = f" from {decision.effective}" if decision.effective else ""
    return {
        "accept": f"accepted {subject}{' as partial' if decision.partial else ''}",
        "withdraw": f"withdrew {subject}{_brought_back(view, decision)}",
        "correct": f"corrected {corrected}",
        "match": f"matched {record} to {entity}{since}",
        "unmatch": f"unmatched {record} from {entity}",
        "merge": f"merged {entity} into {''.join(decision.successors)}{since}",
        "split": f"split {entity} into {', '.join(decision.successors)}{since}",
        "revert": f"reverted run {decision.reverts}",
        "approve": f"approved backfill plan {short(str(decision.plan))} for {decision.target}",
        "hold": f"put a hold on {decision.source or entity}",
        "dismiss": f"dismissed the delivery of run {decision.delivery}",
        "retain": "shortened the time for which evidence is kept",
    }[decision.kind]


def _brought_back(view: StoreView, decision: Decision) -> str:
    if decision.kind != "withdraw" or not decision.captures:
        return ""
    before = view.earlier(decision.run - 1) if decision.run else view
    earlier = before.source(str(decision.source)).replaced_by(decision.captures[0])
    return f", which brought back {earlier.name} (#{earlier.number + 1})" if earlier else ""


def describe_subject(view: StoreView, run: Run) -> str | None:
    """A few words on what a run recorded, if that was not a new state."""
    if not run.subject:
        return "carrying on from this clock, after a run that was dated ahead of it" if run.rewinds else None
    if run.subject in view.store.purged_subjects:
        return "(purged)"
    subject = view.blobs.get_json(run.subject, dict[str, Any])
    if run.topic == TILES:
        return f"{subject['making']['tileset']}, {subject['tiles']:,} tiles"
    if "reason" in subject:
        named = subject.get("key") or ", ".join(f"{name}#{number + 1}" for name, number in subject["captures"])
        return f'{named}: "{subject["reason"]}"'
    if run.topic == BACKFILL:
        return f"plan {short(subject.get('plan', run.subject))}"
    return " for ".join(str(subject[name]) for name in ("name", "target", "recipient") if name in subject)
