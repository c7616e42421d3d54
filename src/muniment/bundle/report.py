"""report.html. Whatever `verify.py` can prove is marked in it as a fact, and compared."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from muniment.bundle.format import BundleIndex, Line
from muniment.explain import words
from muniment.explain.excerpt import excerpt_of, misquoted, page_of
from muniment.model import clock
from muniment.model.answers import Why
from muniment.model.deliveries import Delivery
from muniment.model.reports import Disclosed
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.store.ledger import Entry

_LONGEST = 240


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


def render(
    view: StoreView,
    head: Entry,
    index: BundleIndex,
    lines: Sequence[Line],
    answers: Sequence[Why],
    discloses: Sequence[Disclosed],
    delivery: tuple[Run, Delivery] | None,
) -> str:
    """The report's HTML. `lines` are the entities that it sets out, and `answers` are what `why` says of them."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    stated = {claim.token: claim for line in lines for claim in line.claims}
    told = {claim.token for answer in answers for claim in claims_in(answer)}
    return template.render(
        entity=lines[0].entity if lines else None,
        answers=answers,
        stated=stated,
        untold=[claim for token, claim in stated.items() if token not in told],
        index=index,
        head=head,
        root=b64encode(bytes.fromhex(head.root)).decode(),
        discloses=discloses,
        delivery=delivery,
        made=clock.now(),
        fact=_fact,
        words=words,
        misquoted=partial(misquoted, view),
        excerpt=partial(excerpt_of, view),
        page=lambda answer: b64encode(page_of(view, answer) or b"").decode(),
    )
