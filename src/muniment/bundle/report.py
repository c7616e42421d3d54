"""report.html. `verify.py` writes its boxes. In the explanation around them, whatever it proves is marked as a fact."""

import re
from base64 import b64encode
from collections.abc import Container, Iterator, Sequence
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from muniment.bundle.format import BundleIndex, Line, Stated
from muniment.bundle.pictures import picture
from muniment.bundle.verify import Boxes, amount_of, is_shape, noun_of
from muniment.explain import words
from muniment.explain.describe_rules import BLANK_IF
from muniment.explain.describe_runs import describe_decision
from muniment.explain.excerpt import page_of
from muniment.explain.sketches import sketches_of
from muniment.model import clock
from muniment.model.answers import DecisionInfo, Why
from muniment.model.deliveries import Delivery
from muniment.model.layout import slot_columns
from muniment.model.names import MAIN
from muniment.model.reports import Disclosed, Enclosure
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.store.ledger import Entry

_LONGEST = 240
_FEW_MEMBERS = 12
"""So many are listed beside their value. A longer list goes at the end."""


class Question(NamedTuple):
    """The day that was asked `about`, and the day by whose knowledge. None where the user left it at today."""

    about: str | None
    known_on: str | None


class Told(NamedTuple):
    """What a report tells."""

    question: Question
    line: Line | None
    """The entity that it sets out. A delivery may have none."""
    answers: Sequence[Why]
    """What `why` says of it."""
    delivery: tuple[Run, Delivery] | None
    unproven: Sequence[str]
    """The fields of that delivery which are left out."""
    named: Container[str]
    """The addresses of the files that its proofs name. No other may be printed."""
    contents: Sequence[Enclosure]
    discloses: Sequence[Disclosed]
    enclosed: Container[str]
    """The addresses of the published files that it holds whole."""
    withheld_rules: Container[str]
    """Their versions."""


def claims_in(answer: Why) -> Iterator[Why]:
    """An answer and all those within it (inputs, rivals and what it was matched by), unless they were destroyed."""
    seen: set[int] = set()
    waiting = [answer]
    while waiting:
        claim = waiting.pop()
        if id(claim) in seen:  # several claims may share an input
            continue
        seen.add(id(claim))
        if claim.reason not in ("purged", "erased"):
            yield claim
        waiting += [*claim.inputs, *claim.competing]
        if claim.match:
            waiting += claim.match.claims


def decisions_in(answer: Why) -> set[int]:
    """The runs of the decisions that an answer mentions."""
    runs = {decision.run for claim in claims_in(answer) for decision in claim.decisions}
    if answer.retired:
        runs.add(answer.retired.decision.run)
    return runs


def _fact(name: str, text: object) -> Markup:
    shown = str(text)
    if len(shown) > _LONGEST:
        shown = shown[: _LONGEST - 1] + "…"
    return Markup('<span data-fact="{}">{}</span>').format(name, shown)


def _amount(answer: Why) -> Markup:
    """Only an amount has commas between its thousands: a number without a unit may be a year, or an id."""
    text = str(answer.value)
    if is_shape(text):
        text = amount_of(text, None)
    if answer.unit:
        text = f"{words.grouped(text)} {words.unit(answer.unit)}"
    return _fact(f"{answer.token} amount", text)


def _redrawn(view: StoreView, name: str) -> list[DecisionInfo]:
    """The merges and splits that made an entity what it is, or that ended it."""
    here, _, entity = name.partition("/")
    in_force = view.decisions
    found = [in_force.children.get((here, entity)), in_force.retirement(here, entity)]
    for (place, part), merge in in_force.merged.items():
        if place == here and in_force.survivor(place, part) == entity:
            found.append(merge)
    by_run = {decision.run: decision for decision in found if decision}
    return [describe_decision(view, by_run[run]) for run in sorted(by_run)]


def _address_of_page(answer: Why) -> str | None:
    """Where a record was fetched from. A request's query may name the last record of the page before."""
    if not (answer.file and answer.file.url):
        return None
    return answer.file.url.partition("?")[0]


def _sealed_by(claim: Stated, index: BundleIndex) -> int | None:
    """The run that sealed a claim's record."""
    seal = index.sources[str(claim.source)].seals[claim.table or 0]
    return index.seals[seal].run


def _as_published(sentence: str, claim: Stated, index: BundleIndex) -> str:
    """A sentence with the file's own names for the columns of a record's slot."""
    if claim.source:
        layouts = index.sources[claim.source].tables[claim.table or 0].layouts
        for template, name in slot_columns(layouts, claim.position or 0).items():
            sentence = sentence.replace(template, name)
    return sentence


def _noun(answer: Why) -> str:
    """What an answer's entity is, such as "sale"."""
    return "property" if answer.kind == MAIN else answer.kind.replace("_", " ")


def _field_noun(answer: Why) -> str:
    return noun_of(answer.field, is_a_date=bool(re.fullmatch(r"\d{4}-\d\d-\d\d", answer.value or "")))


def _rule_in_words(answer: Why) -> str:
    """Without the texts that the rule takes for a blank. They are other records' cells, and played no part here."""
    assert answer.rule
    steps = [step for step in answer.rule.steps if not step.startswith(BLANK_IF)]
    return words.rule(replace(answer, rule=replace(answer.rule, steps=steps)))


def _subject(answer: Why, top: Why) -> str:
    """An answer's entity, as the report on another answer speaks of it."""
    if (answer.kind, answer.entity) == (top.kind, top.entity):
        return f"this {_noun(answer)}"
    return f"{_noun(answer)} {answer.entity.partition('/')[2]}"


def _tie(answer: Why, stated: Stated, subject: str) -> str:
    """A sentence on how a record came to be about its entity."""
    assert answer.match
    by, named = answer.match.by, stated.named
    is_assigned = by in ("a decision", "the worker's word")
    if named and named != answer.entity.partition("/")[2] and not is_assigned:
        subject = f"{_noun(answer)} {named}, which was merged into {subject}"
    way, _, columns = by.partition(" ")
    if way in ("key", "entity"):
        return f"That record’s {columns} shows that it is about {subject}."
    if way == "address,":
        return f"That record has the address of {subject}."
    if way in ("all", "cells"):
        return f"That record has no id, so it stands for a {_noun(answer)} of its own."
    return words.match(answer).replace("this property", subject)


def _is_told_above(item: Why, top: Why, told: set[tuple[int, str, str | None]]) -> bool:
    """Whether the steps of an input that is itself calculated are already set out under this answer. It notes them."""
    name = id(top), item.entity, item.token
    is_repeat = name in told
    told.add(name)
    return is_repeat and bool(item.inputs)


def _passage(view: StoreView, answer: Why) -> str | None:
    """A picture of a PDF's page with the passage boxed, in base 64."""
    if answer.citation and not answer.citation.box:
        return b64encode(page_of(view, answer, answer.citation.address) or b"").decode()
    if not (answer.locator and "box" in answer.locator):
        return None
    return b64encode(page_of(view, answer) or b"").decode()


def render(view: StoreView, head: Entry, index: BundleIndex, told: Told, boxes: Boxes) -> str:
    """The report's HTML."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    line = told.line
    stated = {claim.token: claim for claim in line.claims} if line else {}
    members = {token: Markup(box) for token, box in boxes.members().items()}
    few = {token: box for token, box in members.items() if len(stated[token].members) <= _FEW_MEMBERS}
    explanation = template.render(
        **told._asdict(),
        redrawn=_redrawn(view, line.entity) if line else [],
        stated=stated,
        proven=boxes.facts,
        few_members=few,
        unplaced=dict(members),
        is_told_above=partial(_is_told_above, told=set()),
        index=index,
        head=head,
        root=b64encode(bytes.fromhex(head.root)).decode(),
        made=clock.now(),
        fact=_fact,
        amount=_amount,
        noun=_noun,
        field_noun=_field_noun,
        rule_in_words=_rule_in_words,
        subject=_subject,
        tie=_tie,
        as_published=partial(_as_published, index=index),
        words=words,
        run=view.run,
        sealed_by=partial(_sealed_by, index=index),
        fetched_from=_address_of_page,
        sketches_of=sketches_of,
        drawn=picture,
        is_shape=is_shape,
        passage=partial(_passage, view),
    )
    return boxes.opening() + explanation
