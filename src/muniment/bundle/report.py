"""report.html. Whatever `verify.py` can prove is marked in it as a fact, and compared."""

from base64 import b64encode
from collections.abc import Container, Iterator, Sequence
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from muniment.bundle.format import BundleIndex, Line, Stated
from muniment.explain import words
from muniment.explain.describe_runs import describe_decision
from muniment.explain.excerpt import page_of
from muniment.model import clock
from muniment.model.answers import DecisionInfo, Why
from muniment.model.deliveries import Delivery
from muniment.model.reports import Disclosed, Enclosure
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.store.ledger import Entry

_LONGEST = 240


class Question(NamedTuple):
    """The day that was asked `about`, and the day by whose knowledge. None where the user left it at today."""

    about: str | None
    known_on: str | None


class Told(NamedTuple):
    """What a report tells."""

    question: Question
    lines: Sequence[Line]
    """The entities that it sets out."""
    answers: Sequence[Why]
    """What `why` says of them."""
    address: str | None
    delivery: tuple[Run, Delivery] | None
    contents: Sequence[Enclosure]
    discloses: Sequence[Disclosed]
    withheld_rules: Container[str]
    """Their versions."""


def claims_in(answer: Why) -> Iterator[Why]:
    """An answer and all those within it (inputs, rivals and what it was matched by), other than purged ones."""
    if answer.reason != "purged":
        yield answer
    within = [*answer.inputs, *answer.competing]
    if answer.match:
        within += answer.match.claims
    for other in within:
        yield from claims_in(other)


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


def _amount(name: str, value: str, unit: str | None) -> Markup:
    """Only an amount has commas between its thousands: a number without a unit may be a year, or an id."""
    if not unit:
        return _fact(name, value)
    return Markup("{} {}").format(_fact(name, words.grouped(value)), words.unit(unit))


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


def _passage(view: StoreView, answer: Why) -> str | None:
    """A picture of a PDF's page with the passage boxed, in base 64."""
    if not (answer.locator and "box" in answer.locator):
        return None
    return b64encode(page_of(view, answer) or b"").decode()


def render(view: StoreView, head: Entry, index: BundleIndex, told: Told) -> str:
    """The report's HTML."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    stated = {claim.token: claim for line in told.lines for claim in line.claims}
    answered = {claim.token for answer in told.answers for claim in claims_in(answer)}
    entity = told.lines[0].entity if told.lines else None
    return template.render(
        **told._asdict(),
        entity=entity,
        redrawn=_redrawn(view, entity) if entity else [],
        stated=stated,
        untold=[claim for token, claim in stated.items() if token not in answered],
        index=index,
        head=head,
        root=b64encode(bytes.fromhex(head.root)).decode(),
        made=clock.now(),
        fact=_fact,
        in_units=_amount,
        words=words,
        run=view.run,
        sealed_by=partial(_sealed_by, index=index),
        fetched_from=_address_of_page,
        passage=partial(_passage, view),
    )
