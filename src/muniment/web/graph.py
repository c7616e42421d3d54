"""A value's lineage as a tree of steps, from published bytes to the value in use."""

from collections.abc import Mapping
from typing import NamedTuple

from muniment.explain import words
from muniment.model.answers import CaptureInfo, Locator, Over, Why
from muniment.model.withheld import WITHHELD
from muniment.web.render import amount, claim_url, is_aggregate, is_shape, label_within, noun, speaker

RIVALS = 4


class LineageStep(NamedTuple):
    """One box of the lineage graph, with the boxes that lead to it."""

    kind: str
    caption: str
    title: str
    detail: str = ""
    before: tuple["LineageStep", ...] = ()
    link: str | None = None
    lost: bool = False

    @property
    def depth(self) -> int:
        """How many boxes its longest chain has."""
        return 1 + max((step.depth for step in self.before), default=0)


def lineage(answer: Why, when: Mapping[str, str]) -> LineageStep:
    """The value in use, with a branch for its own claim and for each of the first few rivals."""
    rivals = [rival for rival in answer.competing if not rival.other_record]
    claims = [answer, *rivals[:RIVALS]]
    winner = next((claim for claim in claims if claim.status == "preferred"), None)
    if not winner:
        return _claim(answer, answer, when)
    branches = tuple(_claim(claim, answer, when)._replace(lost=claim is not winner) for claim in claims)
    caption = "In use then" if when else "In use"
    if answer.retired and answer.retired.decision.kind == "split":
        caption = "Before the split"
    return LineageStep(
        kind="preferred",
        caption=caption,
        title=amount(winner.value, winner.unit, 40),
        detail=words.chosen(winner),
        before=branches,
    )


def _claim(answer: Why, asked: Why, when: Mapping[str, str]) -> LineageStep:
    """A claim under the one that was `asked` about, which may be of another entity."""
    if answer.reason == "purged" or (answer.reason == "erased" and answer.token):
        return LineageStep(
            "file", speaker(answer), "Purged", words.day(answer.decisions[0].time), link=f"/t/{answer.token}"
        )
    before = tuple(_claim(item, asked, when) for item in answer.inputs)
    if answer.over:
        before = (_members(answer.over),)
    elif is_aggregate(answer):
        before = (LineageStep("file", "Members", WITHHELD),)
    if answer.capture and answer.locator and (answer.basis == "declared" or not before):
        before = (*before, _cell(answer, answer.capture, answer.locator))
    if answer.rule and answer.rule.name == "correction":
        decision = answer.decisions[0]
        before = (LineageStep("decision", "Correction", decision.actor, words.day(decision.time)),)
    elif answer.rule:
        rule = answer.rule
        detail = words.clipped(words.unit("; ".join(rule.steps)), 56)
        if rule.table:
            detail = rule.table.name
        before = (LineageStep(kind="rule", caption="Rule", title=rule.name, detail=detail, before=before),)
    title = amount(answer.value, answer.unit, 40)
    return LineageStep(
        kind="claim",
        caption=label_within(answer, asked),
        title=title,
        detail=f"by {speaker(answer)}",
        before=before,
        link=_link(answer, asked, when),
    )


def _link(answer: Why, asked: Why, when: Mapping[str, str]) -> str | None:
    """None for the claim whose page it is, and for one whose token is withheld."""
    if answer.token in (WITHHELD, asked.token):
        return None
    return claim_url(str(answer.token), answer.entity, when)


def _members(over: Over) -> LineageStep:
    """One box for all of an aggregate's members, who may be thousands."""
    count, counted = len(over.members), sum(member.counted for member in over.members)
    return LineageStep("file", "Members", f"{count:,} {noun(over.kind, count)}", f"{counted:,} counted")


def _cell(answer: Why, capture: CaptureInfo, locator: Locator) -> LineageStep:
    """The published text that a claim quotes, with its file before it."""
    dated = f"collected {words.day(capture.collected)}"
    if capture.published:
        dated = words.day(capture.published)
    file = LineageStep("file", speaker(answer), words.file(answer), dated)
    if is_shape(answer.value):
        said = "Its shape"
    else:
        said = ", ".join(words.clipped(text, 28) or "(blank)" for text in answer.raw.values())
    return LineageStep(
        kind="cell", caption=words.place(locator), title=said, detail=", ".join(answer.raw), before=(file,)
    )
