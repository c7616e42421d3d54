"""The wording that commands of several modules share."""

from collections.abc import Iterator, Sequence

from muniment.cli.text import SCREENFUL, recorded
from muniment.explain.words import clipped
from muniment.model import clock
from muniment.model.answers import Change, DecisionInfo, Locator, QuarantineCount, Resting, StaleClaim, StaleInput
from muniment.model.layout import in_words
from muniment.model.names import MAIN
from muniment.model.reports import DanglingCount, Decided, Held, Written
from muniment.support.errors import counted, some


def place(file: str | None, locator: Locator | None) -> str:
    """Where a record is: its file, and its line or cell."""
    found = dict(locator or {})
    member = found.pop("member", None)
    found.pop("sheet", None)
    if member:
        member = f"({member})"
    return " ".join(str(part) for part in (file, member, in_words(found)) if part)


def of_kind(kind: str | None, name: str | None) -> str | None:
    """An entity after the name of its kind, where the store has several."""
    if kind and name:
        return f"{kind} {name}"
    return name


def aggregates_in_quarantine(counts: Sequence[QuarantineCount]) -> Iterator[str]:
    """A line for each field and reason."""
    for one in counts:
        yield f"{one.kind}.{one.field} has {counted(one.count, 'value')} in quarantine: {one.reason}."


def dangling_in_words(one: DanglingCount) -> str:
    """How many values of a reference name nothing."""
    verb = "names" if one.count == 1 else "name"
    return f"{counted(one.count, 'value')} of {one.kind}.{one.field} in {one.jurisdiction} {verb} no {one.refers_to}"


def cells(raw: dict[str, str]) -> str:
    """The published text of each column that a value came from."""
    return ", ".join(f'column {name} = "{clipped(text)}"' for name, text in raw.items())


def decision_in_words(info: DecisionInfo) -> str:
    """Who decided what, when and why, in one line."""
    line = f'{info.actor} {info.summary}, run {info.run}, {clock.in_words(info.time)}: "{info.reason}"'
    if info.reverted_by:
        line += f" (reverted in run {info.reverted_by})"
    return line


_NAMED = 6


def some_names(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    return some(names, _NAMED, ", ")


def held_lines(held: Sequence[Held]) -> Iterator[str]:
    """Each held publication, with its reasons and the next step."""
    for item in held:
        yield ""
        if item.name and not item.values_stand:
            yield f"HELD  {item.source}: {item.name}. Its bytes are kept; nothing has changed for readers."
        else:
            yield f"HELD  {item.source}"
        yield from (f"  - {reason}" for reason in item.reasons)
        yield f"  {item.advice}"


def decided_lines(result: Decided) -> Iterator[str]:
    """The result of any decision."""
    if result.run:
        yield f"Recorded as run {result.position} ({result.run}): {result.decision.summary}."
    else:
        yield f'Nothing was recorded. The log would say "{result.decision.summary}".'
    if len(result.tokens) == 1:
        yield from result.tokens
    yield from (f"warning: {warning}" for warning in result.warnings[:SCREENFUL])
    if result.warnings[SCREENFUL:]:
        yield "… and more warnings; --json lists them."


def written_lines(result: Written) -> Iterator[str]:
    """The result of any command that writes a file."""
    amounts = {"entities": result.rows, "events": result.events, "bytes": result.size}
    what = next(f"{amount:,} {unit}" for unit, amount in amounts.items() if amount is not None)
    if result.address and result.rows is None:
        what += f", {result.address},"
    yield f"Wrote {what} to {result.path}."
    if result.licence:
        yield f"Licence: {result.licence}"
    yield from recorded(result.delivery, result.warnings)


def entity_of(item: Change | Resting | StaleClaim) -> str:
    """Its entity, after the name of its kind where the project gives it one."""
    return item.entity if item.entity_kind == MAIN else f"{item.entity_kind} {item.entity}"


def stale_lines(inputs: Sequence[StaleInput], most: int) -> Iterator[str]:
    """What became of the first few of the inputs that a worker cited."""
    for one in inputs[:most]:
        how = "it rests on" if one.through else "it cites"
        what = f"{one.field} = {clipped(one.value, 40)}" if one.field else one.token
        yield f"{how} {what}, since {one.reason}: {one.detail}"
    if inputs[most:]:
        yield f"and {len(inputs) - most:,} more; --json lists them all"
