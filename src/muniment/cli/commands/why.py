"""`why` and `show`: one value, and all the values of one entity."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import click
from msgspec.structs import replace

from muniment import Project
from muniment.cli import complete
from muniment.cli.citations import cited_lines
from muniment.cli.options import as_of, known_at
from muniment.cli.phrases import cells, decision_in_words, place, stale_lines
from muniment.cli.shell import command
from muniment.cli.text import grid, sections
from muniment.explain import words
from muniment.explain.basis import how_it_replays, is_interpreted, is_stamped
from muniment.explain.repeats import without_repeats
from muniment.explain.words import clipped
from muniment.model import clock
from muniment.model.answers import (
    CaptureInfo,
    DecisionInfo,
    MatchInfo,
    Over,
    Retirement,
    Shown,
    Silence,
    Why,
)
from muniment.model.canonical import short
from muniment.model.names import MAIN

_RIVALS = 8
_EFFECTIVE = {
    "record": "the record's own date",
    "published": "its publication date",
    "collected": "when it was collected",
    "edition": "the date of the edition that it cites",
    "matched": "when the entity's own shape or address came to meet it",
}


def why_lines(answer: Why) -> Iterator[str]:
    """The value, and then a section for each thing that is known of it."""
    if answer.reason == "purged" and answer.token:
        yield "Evidence that this token may rest on was purged, so its value is no longer known."
    elif answer.reason == "erased" and answer.token:
        yield "The value that this token may name was erased, so it is no longer known."
    elif answer.reason == "withheld":
        yield f"{answer.entity or 'no entity'}  {answer.field} is withheld: it is suppressed, or rests on what is."
    elif answer.value is None:
        yield f"{answer.entity}  {answer.field} has no value: {answer.reason}"
    elif answer.shared_by:
        yield f"several entities  {answer.field} = {amount(answer)}"
    else:
        yield f"{answer.entity or 'no entity'}  {answer.field} = {amount(answer)}"
    yield ""
    by_stance = _by_stance(answer)
    outcome = "preferred" if answer.status == "preferred" else "lost"
    parts: dict[str, Iterable[str | None]] = {
        "shared": _shared(answer),
        "retired": _retired(answer.retired),
        "was of": [f"{one.entity} until {one.until}: {one.detail}" for one in answer.formerly],
        "ended": _ended(answer),
        "stale": stale_lines(answer.stale, _RIVALS),
        "interim": ["a later step of the same record replaced it"] if answer.status == "interim" else [],
        "passage": cited_lines(answer),
        "said by": _said(answer),
        "effective": _effective(answer),
        "rule": _rule(answer),
        "inputs": grid(list(_inputs(answer))),
        "over": _members(answer.over),
        "refers to": _referred(answer),
        "matched": _match(answer.match, sides_shown=not answer.source),
        outcome: [answer.selection.explanation] if answer.selection else [],
        "agree": _rivals(by_stance["agrees"]),
        "disagree": _rivals(by_stance["disagrees"]),
        "not used": _rivals(by_stance["not used"]),
        "now": _rivals(by_stance["now"]),
        "also": _other_records(by_stance["other record"]),
        "silent": map(_silence, answer.silent),
        "decided": (line for info in answer.decisions for line in _decided(info)),
        "link": [answer.link],
        "licence": [answer.licence],
        "token": [answer.token],
    }
    yield from sections(parts)


def _inputs(answer: Why) -> Iterator[list[str | None]]:
    """Each input, and the path behind one that was itself followed."""
    for item in answer.inputs:
        name = item.field
        if (item.kind, item.entity) != (answer.kind, answer.entity):
            name = f"{item.field} of {item.kind} {item.entity.partition('/')[2]}"
        yield [f"{name} = {amount(item)}", *_origin(item), cells(item.raw)]
        if item.rule and item.rule.name in ("follow", "match"):
            yield from ([f"  {first}", *rest] for first, *rest in _inputs(item))


def _members(over: Over | None) -> Iterator[str]:
    if not over:
        return
    total, used = len(over.members), sum(member.counted for member in over.members)
    yield f"{total:,} of kind {over.kind} whose {over.reference} is this one on the day asked about; {used:,} counted"
    if over.tied:
        yield f"{over.tied:,} of them tie for that place, and the order of their ids decided"
    rows = []
    for member in sorted(over.members, key=lambda one: (not one.failed, not one.picked, not one.counted))[:_RIVALS]:
        values = [f"{field} = {clipped(value, 30)}" for field, value in list(member.values.items())[1:]]
        mark = "taken" if member.picked else None
        if member.failed:
            mark = "the filter cannot be computed for it"
        elif not member.counted:
            mark = "not counted"
        where = place(member.file, member.locator) if member.locator else None
        rows.append([clipped(member.entity.partition("/")[2], 40), *values, where, mark])
    yield from grid(rows)
    if total > _RIVALS:
        yield f"and {total - _RIVALS:,} more; --json lists them all, with their tokens"


def _referred(answer: Why) -> Iterator[str]:
    if referred := answer.refers:
        yield f"{referred.kind} {referred.entity}" if referred.entity else f"no {referred.kind} that stands"
        yield from map(decision_in_words, referred.decisions)


def _by_stance(answer: Why) -> dict[str, list[Why]]:
    """The rivals, by how each stands to the answer. Beside a claim that no longer stands, they are what is "now"."""
    stands = answer.status in (None, "preferred", "competing")
    found: dict[str, list[Why]] = defaultdict(list)
    for rival in answer.competing:
        if "withheld" in (rival.reason, answer.reason):  # whether they agree is withheld too
            found["not used"].append(rival)
        elif stands or rival.other_record:
            found[words.stance(rival, answer)].append(rival)
        else:
            found["now"].append(rival)
    return found


def _ended(answer: Why) -> Iterator[str]:
    if ended := answer.ended:
        yield ", ".join(filter(None, (ended.date, f"{ended.reason}: {ended.detail}")))
    if words.renewal(answer):
        yield words.ending(answer, with_detail=False)


def _shared(answer: Why) -> Iterator[str]:
    if sharers := answer.shared_by:
        count = f"{sharers.count:,}" if sharers.count else "many"
        yield f"{count} entities share this token, such as {', '.join(sharers.entities[:3])}"
        yield f"what follows is told of {answer.entity}; name yours with --entity"


def _show_lines(shown: Shown) -> Iterator[str]:
    yield shown.entity if shown.kind == MAIN else f"{shown.kind} {shown.entity}"
    yield from (f"  {line}" for line in _retired(shown.retired))
    yield ""
    rows = []
    unstated = [name for name, answer in shown.fields.items() if answer.reason == "never-stated"]
    for name, answer in shown.fields.items():
        if name in unstated:
            continue
        against = sum(rival.disputes for rival in answer.competing)
        remarks = [f"{against} disagree" if against else None, "stale" if answer.stale else None]
        dissent = ", ".join(filter(None, remarks)) or None
        if answer.token:
            speaker, dates, _ = _origin(answer)
            rows.append([name, clipped(amount(answer), 50), speaker, dates, dissent])
        else:
            rows.append([name, "—", answer.reason, None, dissent])
    yield from grid(rows, "  ")
    yield ""
    if unstated:
        yield f"  never stated  {clipped(', '.join(unstated), 100)}"
    yield "  records  " + (", ".join(f"{record.source}:{record.key}" for record in shown.records) or "none")


def amount(answer: Why) -> str:
    """The value with its unit."""
    label = "(interpreted)" if is_interpreted(answer) else None
    return " ".join(filter(None, (clipped(answer.value, 200), answer.unit, label)))


def _origin(answer: Why) -> list[str | None]:
    """Who said it, when, and where."""
    if answer.reason == "withheld":
        return [answer.source, answer.effective, None]
    if not answer.capture:
        return [answer.rule.name if answer.rule else None, answer.effective, None]
    dates = answer.effective
    if answer.effective_from != "record" and answer.confirmed != answer.effective:
        dates = f"{answer.effective} to {answer.confirmed}"
    return [answer.source, dates, place(words.file(answer), answer.locator)]


def _dated(capture: CaptureInfo) -> str:
    return capture.published or capture.collected[:10]


def _retired(retired: Retirement | None) -> Iterator[str]:
    if retired:
        yield f"succeeded by {', '.join(retired.successors)}"
        yield decision_in_words(retired.decision)


def _match(match: MatchInfo | None, *, sides_shown: bool) -> Iterator[str]:
    if not match:
        return
    if match.claims:
        yield f"by {match.by}, confidence {match.confidence}  #{short(match.version, 8)}…"
    elif match.confidence == "1":
        yield f"by {match.by}"
    else:
        yield f"by {match.by}, confidence {match.confidence}"
    if match.own_share:
        if float(match.confidence) > float(match.own_share):
            yield f"it covers {match.own_share} alone; others with the same values add to that"
        else:
            yield f"it covers {match.own_share} alone; newer ones take some of that"
    if not sides_shown:
        yield from grid([[clipped(claim.value, 40), *_origin(claim)] for claim in match.claims])
    for reply in filter(None, (claim.rule.reply for claim in match.claims if claim.rule)):
        yield f"geocoded by {clipped(reply.name, 80)}   sha256:{short(reply.address)}…"
    if match.entities and match.entities > 1:
        yield f"one of the {match.entities:,} entities that this record attaches to, which share its token"


def _effective(answer: Why) -> Iterator[str]:
    if answer.effective_from:
        waiting = ", still to come" if answer.status == "not-yet-effective" else ""
        yield f"{answer.effective}, {_EFFECTIVE[answer.effective_from]}{waiting}"


def _decided(info: DecisionInfo) -> Iterator[str]:
    yield decision_in_words(info)
    yield from (f"with {file.name}   sha256:{short(file.address)}…" for file in info.evidence)


def _published(answer: Why, capture: CaptureInfo) -> Iterator[str]:
    published = f", published {capture.published}" if capture.published else ""
    yield f"{answer.source}{published}, collected {clock.in_words(capture.collected)}"
    where = place(words.file(answer), answer.locator)
    if answer.raw and not answer.inputs:
        where += f", {cells(answer.raw)}"
    file = answer.file or capture
    yield f"{where}   sha256:{short(file.address)}…"
    if answer.file and not answer.file.verbatim:
        yield "not verbatim: the worker gave parsed data, which is kept as canonical JSON"
    if capture.redacted:
        yield "cells of that capture were erased: the store keeps a redacted copy, and the address is the original's"
    if capture.partial:
        yield f"a partial capture: {capture.partial}"
    if others := answer.locators[1:]:
        places = [place(None, locator) for locator in others[:_RIVALS]]
        if len(others) > _RIVALS:
            places.append("…")
        yield f"and also at {', '.join(places)}"
    if answer.confirmed != _dated(capture):
        yield f"last confirmed {answer.confirmed}"


def _said(answer: Why) -> Iterator[str]:
    if answer.capture:
        yield from _published(answer, answer.capture)
    elif answer.source and answer.reason == "withheld":
        yield answer.source
    elif answer.basis == "declared":
        yield "its inputs, one of them declared by a worker"
    elif answer.basis == "attested" and (answer.inputs or answer.over):
        yield "its inputs, one of them attested by a person"
    elif answer.basis == "attested":
        yield "a correction: attested by a person, not replayed from a publication"


def _rule(answer: Why) -> Iterator[str]:
    rule = answer.rule
    if rule and rule.name != "correction":
        yield f"{rule.name}  #{short(rule.version, 8)}…  {'; '.join(rule.steps)}"
        for table in filter(None, (rule.table, rule.rate, rule.reply)):
            detail = f", {table.detail}" if table.detail else ""
            yield f"{place(table.name, table.locator)}{detail}   sha256:{short(table.address)}…"
        yield from (f"{file.name}   sha256:{short(file.address)}…" for file in rule.evidence)
        if is_stamped(answer):
            yield how_it_replays(answer)
        if rule.notes:
            yield rule.notes


def _rivals(rivals: list[Why]) -> Iterator[str]:
    yield from grid([[clipped(rival.value, 40), *_origin(rival)] for rival in rivals[:_RIVALS]])
    if rivals[_RIVALS:]:
        yield f"and {len(rivals) - _RIVALS:,} more; --json lists them all"


def _other_records(rivals: list[Why]) -> Iterator[str]:
    if rivals:
        yield "in other records of " + ", ".join(dict.fromkeys(str(rival.source) for rival in rivals)) + ":"
        yield from _rivals(rivals)
        if any(rival.selection and rival.selection.criterion == "tie" for rival in rivals):
            yield "nothing but a tie-break put one of these behind the record that leads"


def _silence(silence: Silence) -> str:
    where = ""
    if silence.capture:
        where = f"{place(silence.capture.name, silence.locator)} ({_dated(silence.capture)})"
    details = ", ".join(filter(None, (where, cells(silence.raw), silence.detail)))
    return "  ".join(filter(None, (silence.source, silence.reason, details)))


@command(
    why_lines,
    lambda answer: int(answer.value is None),
    quick=lambda given: True,
    kinds=True,
    examples=["why 01-014 year_built", "why 01-014 zoning --as-of 2024-06-01"],
)
@click.argument("subject", metavar="ENTITY|TOKEN")
@click.argument("field", required=False, shell_complete=complete.fields)
@click.option("--entity", metavar="ENTITY", help="Which of the entities that share a token is meant.")
@as_of
@known_at
def why(project: Project, **options: Any) -> Why:
    """Which bytes said this, when, by which rule, and who disagreed.

    ENTITY is JURISDICTION/ID, or the id alone where only one jurisdiction has it.
    """
    return without_repeats(project.why(**options))


@command(_show_lines, quick=lambda given: True, kinds=True, examples=["show 01-014 --known-at 3"])
@click.argument("entity")
@as_of
@known_at
def show(project: Project, **options: Any) -> Shown:
    """Every field of one entity."""
    shown = project.show(**options)
    return replace(shown, fields={name: without_repeats(answer) for name, answer in shown.fields.items()})
