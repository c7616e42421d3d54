"""A value's lineage as a tree of steps, from published bytes to the value in use."""

from typing import NamedTuple

from muniment.explain import words
from muniment.model.answers import Why
from muniment.web.render import amount, is_shape, speaker

RIVALS = 4


class LineageStep(NamedTuple):
    kind: str
    caption: str
    title: str
    detail: str = ""
    before: tuple["LineageStep", ...] = ()
    link: str | None = None
    lost: bool = False

    @property
    def depth(self) -> int:
        return 1 + max((step.depth for step in self.before), default=0)


def lineage(answer: Why) -> LineageStep:
    claims = [answer, *[rival for rival in answer.competing if not rival.other_record][:RIVALS]]
    if not (winner := next((claim for claim in claims if claim.status == "preferred"), None)):
        return _claim(answer)
    branches = tuple(_claim(claim)._replace(lost=claim is not winner) for claim in claims)
    caption = "Before the split" if answer.retired and answer.retired.decision.kind == "split" else "In use"
    return LineageStep("preferred", caption, amount(winner.value, winner.unit, 40), words.chosen(winner), branches)


def _claim(answer: Why) -> LineageStep:
    if answer.reason == "purged":
        return LineageStep(
            "file", speaker(answer), "Purged", words.day(answer.decisions[0].time), link=f"/t/{answer.token}"
        )
    before = tuple(map(_claim, answer.inputs))
    if answer.capture and answer.locator and (answer.basis == "declared" or not before):
        published = answer.capture.published
        dated = words.day(published) if published else f"collected {words.day(answer.capture.collected)}"
        file = LineageStep("file", speaker(answer), words.file(answer), dated)
        said = ", ".join(words.clipped(text, 28) or "(blank)" for text in answer.raw.values())
        said = "Its shape" if is_shape(answer.value) else said
        before = (*before, LineageStep("cell", words.place(answer.locator), said, ", ".join(answer.raw), (file,)))
    if answer.rule and answer.rule.name == "correction":
        decision = answer.decisions[0]
        before = (LineageStep("decision", "Correction", decision.actor, words.day(decision.time)),)
    elif rule := answer.rule:
        detail = rule.table.name if rule.table else words.clipped(words.unit("; ".join(rule.steps)), 56)
        before = (LineageStep("rule", "Rule", rule.name, detail, before),)
    title = amount(answer.value, answer.unit, 40)
    return LineageStep("claim", words.label(answer.field), title, f"by {speaker(answer)}", before, f"/t/{answer.token}")
