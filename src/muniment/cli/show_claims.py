"""Answers about values, as lines of text."""

from collections.abc import Iterable, Iterator

from muniment.cli.shell import grid, more
from muniment.model import answers as a
from muniment.model.canonical import short

_RIVALS = 8
_EFFECTIVE = {
    "record": "the record's own date",
    "published": "its publication date",
    "collected": "when it was collected",
}


def time(moment: str) -> str:
    return f"{moment[:10]} {moment[11:16]} UTC"


def place(file: str | None, locator: a.Locator | None) -> str:
    found = dict(locator or {})
    member = found.pop("member", None)
    found.pop("sheet", None)
    return " ".join(
        map(
            str, filter(None, (file, member and f"({member})", *(f"{word} {number}" for word, number in found.items())))
        )
    )


def cells(raw: dict[str, str]) -> str:
    return ", ".join(f'column {name} = "{clipped(text)}"' for name, text in raw.items())


def clipped(text: str | None, length: int = 80) -> str:
    return "—" if text is None else text if len(text) <= length else f"{text[: length - 1]}…"


def decision(info: a.DecisionInfo) -> str:
    undone = f" (reverted in run {info.reverted_by})" if info.reverted_by else ""
    return f'{info.actor} {info.summary}, run {info.run}, {time(info.time)}: "{info.reason}"{undone}'


def _amount(answer: a.Why) -> str:
    return " ".join(filter(None, (clipped(answer.value, 200), answer.unit)))


def _origin(answer: a.Why) -> list[str | None]:
    if answer.capture:
        return [answer.source, answer.effective, place(answer.capture.name, answer.locator)]
    return [answer.rule and answer.rule.name, answer.effective, None]


def _retired(retired: a.Retirement | None) -> list[str]:
    return [f"succeeded by {', '.join(retired.successors)}", decision(retired.decision)] if retired else []


def why(answer: a.Why) -> Iterator[str]:
    if answer.value is None:
        yield f"{answer.entity}  {answer.field} has no value: {answer.reason}"
    else:
        yield f"{answer.entity}  {answer.field} = {_amount(answer)}"
    yield ""
    rivals = {"agree": [], "disagree": []} if answer.status in ("preferred", "competing") else {"now": answer.competing}
    for rival in answer.competing if "now" not in rivals else ():
        rivals["agree" if rival.value == answer.value else "disagree"].append(rival)
    ended, selection, match = answer.ended, answer.selection, answer.match
    sections: dict[str, Iterable[str | None]] = {
        "retired": _retired(answer.retired),
        "ended": [ended and f"{ended.date}, {ended.reason}: {ended.detail}"],
        "said by": _said(answer),
        "effective": [
            answer.effective_from
            and f"{answer.effective}, {_EFFECTIVE[answer.effective_from]}"
            + (", still to come" if answer.status == "not-yet-effective" else "")
        ],
        "rule": _rule(answer),
        "inputs": grid(
            [[f"{item.field} = {_amount(item)}", *_origin(item), cells(item.raw)] for item in answer.inputs]
        ),
        "matched": [
            match and f"by {match.by}" + (f", confidence {match.confidence}" if match.confidence != "1" else "")
        ],
        "preferred" if answer.status == "preferred" else "lost": [selection and selection.explanation],
        **{label: _rivals(found) for label, found in rivals.items()},
        "silent": map(_silence, answer.silent),
        "decided": (
            line
            for info in answer.decisions
            for line in (decision(info), *(f"with {file.name}  {file.address}" for file in info.evidence))
        ),
        "link": [answer.link],
        "licence": [answer.licence],
        "token": [answer.token],
    }
    for label, lines in sections.items():
        for index, line in enumerate(filter(None, lines)):
            yield f"  {'' if index else label:<10} {line}"


def _said(answer: a.Why) -> Iterator[str]:
    capture = answer.capture
    if capture:
        published = f", published {capture.published}" if capture.published else ""
        yield f"{answer.source}{published}, collected {time(capture.collected)}"
        raw = "" if answer.inputs or not answer.raw else f", {cells(answer.raw)}"
        yield f"{place(capture.name, answer.locator)}{raw}   sha256:{short(capture.address)}…"
        if others := answer.locators[1:]:
            yield (
                "and also at "
                + ", ".join(place(None, locator) for locator in others[:_RIVALS])
                + (", …" if others[_RIVALS:] else "")
            )
        if answer.confirmed != (capture.published or capture.collected[:10]):
            yield f"last confirmed {answer.confirmed}"
    elif answer.basis == "attested":
        yield (
            "a correction: attested by a person, not replayed from a publication"
            if not answer.inputs
            else "its inputs, one of them attested by a person"
        )


def _rule(answer: a.Why) -> Iterator[str]:
    if (rule := answer.rule) and rule.name != "correction":
        yield f"{rule.name}  #{short(rule.version, 8)}…  {'; '.join(rule.steps)}"
        if rule.table:
            yield f"{place(rule.table.name, rule.table.locator)}   sha256:{short(rule.table.address)}…"
        if rule.notes:
            yield rule.notes


def _rivals(rivals: list[a.Why]) -> Iterator[str]:
    yield from grid([[clipped(rival.value, 40), *_origin(rival)] for rival in rivals[:_RIVALS]])
    if rivals[_RIVALS:]:
        yield f"and {len(rivals) - _RIVALS:,} more; --json lists them all"


def _silence(silence: a.Silence) -> str:
    where = (
        silence.capture
        and f"{place(silence.capture.name, silence.locator)} ({silence.capture.published or silence.capture.collected[:10]})"
    )
    return "  ".join(
        filter(
            None, (silence.source, silence.reason, ", ".join(filter(None, (where, cells(silence.raw), silence.detail))))
        )
    )


def show(shown: a.Shown) -> Iterator[str]:
    yield shown.entity
    yield from (f"  {line}" for line in _retired(shown.retired))
    yield ""
    rows = []
    for name, answer in shown.fields.items():
        against = sum(rival.value != answer.value for rival in answer.competing)
        said = _origin(answer)[:2] if answer.token else [answer.reason, None]
        rows.append(
            [
                name,
                clipped(_amount(answer), 50) if answer.token else "—",
                *said,
                f"{against} disagree" if against else None,
            ]
        )
    yield from grid(rows, "  ")
    yield ""
    yield "  records  " + (", ".join(f"{record.source}:{record.key}" for record in shown.records) or "none")


def history(found: a.History) -> Iterator[str]:
    field = None
    for span in found.history:
        if span.field != field:
            yield from [""] * (field is not None)
            yield f"{found.entity}  {(field := span.field)}"
        yield f"  {clipped(span.value)}" + ("   (preferred)" if span.preferred else "")
        dated = f", effective {span.effective}" if span.effective != span.first_stated else ""
        yield f"    {span.source or 'no source'}: first stated {span.first_stated}, last confirmed {span.last_confirmed}{dated}"
        if span.ended:
            yield f"    ended {span.ended.date}, {span.ended.reason}: {span.ended.detail}"
        yield f"    {span.token}"
    if not found.history:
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
    return f"{clipped(rival.value, 30)} ({rival.source or 'no source'})"


def diff(found: a.Diff, *, plan: bool = False) -> Iterator[str]:
    counts = f"{found.values:,} values, and the token alone of {found.tokens_only:,} more"
    yield (
        f"This would change {counts}." if plan else f"From run {found.before} to run {found.after}: {counts}, changed."
    )
    if not found.by_field:
        return
    yield ""
    causes = [
        [cause, (values := found.values_by_cause.get(cause, 0)), count - values]
        for cause, count in found.by_cause.items()
    ]
    yield from grid([["cause", "values", "token only"], *causes], "  ")
    yield ""
    fields = [
        [name, item.values, item.tokens_only, item.derived_from and f"follows {', '.join(item.derived_from)}" or None]
        for name, item in found.by_field.items()
    ]
    yield from grid([["field", "values", "token only", None], *fields], "  ")
    for change in found.changes:
        if plan and change.kind == "token":
            continue
        values = (
            f"{clipped(change.before.value)} → {clipped(change.after.value)}"
            if change.kind == "value"
            else f"{clipped(change.after.value)}, token only"
        )
        yield ""
        yield f"{change.entity}  {change.field}  {values}  ({', '.join(change.causes)})"
        sides = (("was", change.before), ("now", change.after))
        yield from grid(
            [[label, side.source, side.published, side.token] for label, side in sides if side.token and not plan], "  "
        )
    yield from () if plan else more(len(found.changes), found.values + found.tokens_only)


def impact(found: a.Impact) -> Iterator[str]:
    yield f"On the {found.kind} {found.target} rest {found.claims:,} claims, and {found.preferred:,} preferred values of {found.entities:,} entities."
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
