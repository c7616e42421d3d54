"""Answers about values, as lines of text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from muniment.cli.shell import counted, grid, more, sections, time
from muniment.cli.show_deliveries import affected
from muniment.explain import words
from muniment.explain.words import clipped
from muniment.model import answers as a
from muniment.model import tokens
from muniment.model.canonical import short
from muniment.model.layout import in_words

_RIVALS = 8
_EFFECTIVE = {
    "record": "the record's own date",
    "published": "its publication date",
    "collected": "when it was collected",
    "matched": "when the entity's own shape or address came to meet it",
}


def place(file: str | None, locator: a.Locator | None) -> str:
    found = dict(locator or {})
    member = found.pop("member", None)
    found.pop("sheet", None)
    return " ".join(filter(None, (file, f"({member})" if member else None, in_words(found))))


def cells(raw: dict[str, str]) -> str:
    return ", ".join(f'column {name} = "{clipped(text)}"' for name, text in raw.items())


def decision(info: a.DecisionInfo) -> str:
    undone = f" (reverted in run {info.reverted_by})" if info.reverted_by else ""
    return f'{info.actor} {info.summary}, run {info.run}, {time(info.time)}: "{info.reason}"{undone}'


def amount(answer: a.Why) -> str:
    return " ".join(filter(None, (clipped(answer.value, 200), answer.unit)))


def _origin(answer: a.Why) -> list[str | None]:
    if answer.capture:
        confirmed = answer.effective_from != "record" and answer.confirmed != answer.effective
        dates = f"{answer.effective} to {answer.confirmed}" if confirmed else answer.effective
        return [answer.source, dates, place(words.file(answer), answer.locator)]
    return [answer.rule.name if answer.rule else None, answer.effective, None]


def _dated(capture: a.CaptureInfo) -> str:
    return capture.published or capture.collected[:10]


def _retired(retired: a.Retirement | None) -> list[str]:
    return [f"succeeded by {', '.join(retired.successors)}", decision(retired.decision)] if retired else []


def why(answer: a.Why) -> Iterator[str]:
    if answer.reason == "purged" and answer.token:
        yield "Evidence that this token may rest on was purged, so its value is no longer known."
    elif answer.value is None:
        yield f"{answer.entity}  {answer.field} has no value: {answer.reason}"
    else:
        yield f"{answer.entity or 'no entity'}  {answer.field} = {amount(answer)}"
    yield ""
    ended, selection, match = answer.ended, answer.selection, answer.match
    by_stance = defaultdict[str, list[a.Why]](list)
    for rival in answer.competing:
        stands = answer.status in (None, "preferred", "competing") or rival.other_record
        by_stance[words.stance(rival, answer) if stands else "now"].append(rival)
    parts: dict[str, Iterable[str | None]] = {
        "retired": _retired(answer.retired),
        "was of": [f"{one.entity} until {one.until}: {one.detail}" for one in answer.formerly],
        "ended": [f"{ended.date}, {ended.reason}: {ended.detail}"] if ended else [],
        "interim": ["a later step of the same record replaced it"] * (answer.status == "interim"),
        "said by": _said(answer),
        "effective": _effective(answer),
        "rule": _rule(answer),
        "inputs": grid([[f"{item.field} = {amount(item)}", *_origin(item), cells(item.raw)] for item in answer.inputs]),
        "matched": _match(match) if match else [],
        "preferred" if answer.status == "preferred" else "lost": [selection.explanation] if selection else [],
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


def _match(match: a.MatchInfo) -> Iterator[str]:
    yield f"by {match.by}, confidence {match.confidence}".removesuffix(
        ", confidence 1" * (not match.claims)
    ) + f"  #{short(match.version, 8)}…" * bool(match.claims)
    if match.own_share:
        grown = float(match.confidence) > float(match.own_share)
        others = "others with the same values add to that" if grown else "newer ones take some of that"
        yield f"it covers {match.own_share} alone; {others}"
    yield from grid([[clipped(claim.value, 40), *_origin(claim)] for claim in match.claims])
    for reply in filter(None, (claim.rule.reply for claim in match.claims if claim.rule)):
        yield f"geocoded by {clipped(reply.name, 80)}   sha256:{short(reply.address)}…"
    if match.entities and match.entities > 1:
        yield f"one of the {match.entities:,} entities that this record attaches to, which share its token"


def _effective(answer: a.Why) -> Iterator[str]:
    if answer.effective_from:
        waiting = ", still to come" if answer.status == "not-yet-effective" else ""
        yield f"{answer.effective}, {_EFFECTIVE[answer.effective_from]}{waiting}"


def _decided(info: a.DecisionInfo) -> Iterator[str]:
    yield decision(info)
    yield from (f"with {file.name}   sha256:{short(file.address)}…" for file in info.evidence)


def _said(answer: a.Why) -> Iterator[str]:
    capture = answer.capture
    if capture:
        published = f", published {capture.published}" if capture.published else ""
        yield f"{answer.source}{published}, collected {time(capture.collected)}"
        address = answer.file.address if answer.file else capture.address
        raw = "" if answer.inputs or not answer.raw else f", {cells(answer.raw)}"
        yield f"{place(words.file(answer), answer.locator)}{raw}   sha256:{short(address)}…"
        if answer.file and not answer.file.verbatim:
            yield "not verbatim: the worker gave parsed data, which is kept as canonical JSON"
        if capture.partial:
            yield f"a partial capture: {capture.partial}"
        if others := answer.locators[1:]:
            yield (
                "and also at "
                + ", ".join(place(None, locator) for locator in others[:_RIVALS])
                + (", …" if others[_RIVALS:] else "")
            )
        if answer.confirmed != _dated(capture):
            yield f"last confirmed {answer.confirmed}"
    elif answer.basis == "declared":
        yield "its inputs, one of them declared by a worker"
    elif answer.basis == "attested":
        yield (
            "a correction: attested by a person, not replayed from a publication"
            if not answer.inputs
            else "its inputs, one of them attested by a person"
        )


def _rule(answer: a.Why) -> Iterator[str]:
    if (rule := answer.rule) and rule.name != "correction":
        yield f"{rule.name}  #{short(rule.version, 8)}…  {'; '.join(rule.steps)}"
        for table in filter(None, (rule.table, rule.rate, rule.reply)):
            detail = f", {table.detail}" if table.detail else ""
            yield f"{place(table.name, table.locator)}{detail}   sha256:{short(table.address)}…"
        yield from (f"{file.name}   sha256:{short(file.address)}…" for file in rule.evidence)
        if answer.basis == "declared" and answer.source:
            yield "declared by a worker: its code is kept, and is not replayed"
        if rule.notes:
            yield rule.notes


def _rivals(rivals: list[a.Why]) -> Iterator[str]:
    yield from grid([[clipped(rival.value, 40), *_origin(rival)] for rival in rivals[:_RIVALS]])
    if rivals[_RIVALS:]:
        yield f"and {len(rivals) - _RIVALS:,} more; --json lists them all"


def _other_records(rivals: list[a.Why]) -> Iterator[str]:
    if rivals:
        yield "in other records of " + ", ".join(dict.fromkeys(str(rival.source) for rival in rivals)) + ":"
        yield from _rivals(rivals)
        if any(rival.selection and rival.selection.criterion == "tie" for rival in rivals):
            yield "nothing but a tie-break put one of these behind the record that leads"


def _silence(silence: a.Silence) -> str:
    where = f"{place(silence.capture.name, silence.locator)} ({_dated(silence.capture)})" if silence.capture else ""
    details = ", ".join(filter(None, (where, cells(silence.raw), silence.detail)))
    return "  ".join(filter(None, (silence.source, silence.reason, details)))


def show(shown: a.Shown) -> Iterator[str]:
    yield shown.entity
    yield from (f"  {line}" for line in _retired(shown.retired))
    yield ""
    rows, unstated = [], [name for name, answer in shown.fields.items() if answer.reason == "never-stated"]
    for name, answer in (item for item in shown.fields.items() if item[0] not in unstated):
        against = sum(rival.disputes for rival in answer.competing)
        said = _origin(answer)[:2] if answer.token else [answer.reason, None]
        rows.append(
            [
                name,
                clipped(amount(answer), 50) if answer.token else "—",
                *said,
                f"{against} disagree" if against else None,
            ]
        )
    yield from grid(rows, "  ")
    yield ""
    if unstated:
        yield f"  never stated  {clipped(', '.join(unstated), 100)}"
    yield "  records  " + (", ".join(f"{record.source}:{record.key}" for record in shown.records) or "none")


def history(found: a.History) -> Iterator[str]:
    field = None
    for span in found.history:
        if span.field != field:
            if field is not None:
                yield ""
            yield f"{found.entity}  {(field := span.field)}"
        yield f"  {clipped(span.value)}" + ("   (preferred)" if span.preferred else "")
        dated = f", effective {span.effective}" if span.effective != span.first_stated else ""
        source = f"{span.source}: " if span.source else ""
        yield f"    {source}first stated {span.first_stated}, last confirmed {span.last_confirmed}{dated}"
        if span.ended:
            yield f"    ended {span.ended.date}, {span.ended.reason}: {span.ended.detail}"
        yield f"    {span.token}"
    if found.purged:
        yield f"Any claims that rested on purged evidence are missing from: {', '.join(found.purged)}."
    elif not found.history:
        yield f"{found.entity}: nothing was ever claimed."


def quarantine(found: a.Quarantine) -> Iterator[str]:
    yield f"{found.count:,} in quarantine"
    if found.count:
        yield ""
        counts = sorted(found.by_reason, key=lambda count: -count.count)
        yield from grid(
            [[count.count, count.source, count.field or "(the row)", count.reason] for count in counts[:30]], "  "
        )
        yield ""
        yield from grid(
            [
                [place(item.file, item.locator), item.entity, item.field, cells(item.raw), item.reason]
                for item in found.items
            ],
            "  ",
        )
        yield from more(len(found.items), found.count)


def conflicts(found: a.Conflicts) -> Iterator[str]:
    yield f"{found.count:,} conflicts" + "".join(f", {count:,} in {field}" for field, count in found.by_field.items())
    if found.conflicts:
        yield ""
        rows = [
            [
                item.entity,
                item.field,
                _rival(item.winner),
                ", ".join(map(_rival, item.losers[:3])) + ", …" * bool(item.losers[3:]),
                item.selection.explanation,
            ]
            for item in found.conflicts
        ]
        yield from grid([["entity", "field", "won", "lost", "because"], *rows])
    yield from more(len(found.conflicts), found.count)


def _rival(rival: a.Rival) -> str:
    sourceless = "a correction" if tokens.parse(rival.token).mark == "c" else "derived"
    return f"{clipped(rival.value, 30)} ({rival.source or sourceless})"


def diff(found: a.Diff, *, plan: bool = False) -> Iterator[str]:
    counts = f"{counted(found.values, 'value')}, and the token alone of {found.tokens_only:,} more"
    yield f"This would change {counts}." if plan else f"Changed from run {found.before} to run {found.after}: {counts}."
    if not found.by_field:
        return
    moved = {cause: found.values_by_cause.get(cause, 0) for cause in found.by_cause}
    causes = [[cause, moved[cause], count - moved[cause]] for cause, count in found.by_cause.items()]
    fields = [
        [name, item.values, item.tokens_only, f"follows {', '.join(item.derived_from)}" if item.derived_from else None]
        for name, item in found.by_field.items()
    ]
    yield from ("", *grid([["cause", "values", "token only"], *causes], "  "))
    yield from ("", *grid([["field", "values", "token only", None], *fields], "  "))
    if plan:
        samples = [[c.entity, c.field, _moved(c)] for c in found.changes if c.kind == "value"]
        if samples:
            yield from ("", *grid(samples, "  "))
        return
    for change in found.changes:
        yield from ("", f"{change.entity}  {change.field}  {_moved(change)}  ({', '.join(change.causes)})")
        sides = (("was", change.before), ("now", change.after))
        yield from grid([[label, side.source, side.published, side.token] for label, side in sides if side.token], "  ")
    yield from more(len(found.changes), found.values + found.tokens_only)


def _moved(change: a.Change) -> str:
    before, after = clipped(change.before.value), clipped(change.after.value)
    return f"{before} → {after}" if change.kind == "value" else f"{after}, token only"


def impact(found: a.Impact) -> Iterator[str]:
    preferred = f"{found.preferred:,} preferred values of {found.entities:,} entities"
    yield f"On the {found.kind} {found.target} rest {counted(found.claims, 'claim')}, and {preferred}."
    if found.by_field:
        yield ""
        yield from grid(
            [
                ["field", "claims ever", "preferred now"],
                *([name, item.claims, item.preferred] for name, item in found.by_field.items()),
            ],
            "  ",
        )
        yield ""
        yield from grid([[item.entity, item.field, clipped(item.value, 40), item.token] for item in found.values], "  ")
        yield from more(len(found.values), found.preferred)
    yield from affected(found.deliveries)
