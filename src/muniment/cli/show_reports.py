"""Reports of work and checks, as lines of text."""

from collections.abc import Iterator, Sequence

from muniment.cli import show_claims
from muniment.cli.shell import SCREENFUL, counted, grid, more, problems, time
from muniment.cli.show_deliveries import affected, recorded
from muniment.cli.status import by_state, troubles
from muniment.explain import words
from muniment.explain.words import clipped
from muniment.model import reports as r
from muniment.model.answers import RecordInfo
from muniment.model.canonical import short
from muniment.model.overviews import Hits

_NAMED = 6
_AMONG_SEVERAL = {
    "key": (
        "Only one speaks for each, and nothing dates them, so which is arbitrary.",
        "Date them with `effective`, leave some out with `where`, or set `combine = true` if each has some fields.",
    ),
    "date": (
        "Only the newest speaks for each, even where it is blank.",
        "Leave some out with `where`, such as deeds without a price, or set `combine = true` if each has some fields.",
    ),
    "share": ("The one that covers most of each speaks for it.",),
    "field": ("Each field picks among them all, as `combine` asks.",),
}


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")


def _held(held: Sequence[r.Held]) -> Iterator[str]:
    for item in held:
        yield ""
        yield f"HELD  {item.source}" + (
            f": {item.name}. Its bytes are kept; nothing has changed for readers." if item.name else ""
        )
        yield from (f"  - {reason}" for reason in item.reasons)
        yield f"  {item.advice}"


def built(result: r.Built) -> Iterator[str]:
    if result.held and not (result.sources or result.passed or result.plan):
        yield "Nothing was built."
        yield from (f"warning: {warning}" for warning in result.warnings)
        yield from _held(result.held)
        return
    rows = [
        [
            name,
            source.records,
            source.claims,
            source.quarantined,
            source.repeated_keys,
            len(source.unmapped_columns),
            "withdrawn" if source.withdrawn else source.read_as,
        ]
        for name, source in result.sources.items()
    ]
    header = ["source", "records", "claims", "quarantined", "repeated keys", "unmapped", "read as"]
    if rows or not result.passed:
        yield from grid([header, *rows])
    if result.passed:
        yield f"It passed over {counted(result.passed, 'jurisdiction')}."
    changed = {name: source for name, source in result.sources.items() if source.changed}
    notes = [
        f"{name} leaves unmapped: {_some(source.unmapped_columns)}"
        for name, source in changed.items()
        if source.unmapped_columns
    ]
    if any(source.quarantined for source in changed.values()):
        notes.append("`muniment quarantine` says what was set aside, and why.")
    notes += [
        f"{name}, by {links.by}: {links.matched:,} matched, {links.unmatched:,} not, {links.ambiguous:,} ambiguous"
        for name, source in changed.items()
        if (links := source.matches)
    ]
    notes += [line for name, source in changed.items() for line in _several_records(name, source)]
    notes += [f"warning: {warning}" for warning in result.warnings]
    if notes:
        yield from ["", *notes]
    yield from _held(result.held)
    yield ""
    if result.plan:
        yield from show_claims.diff(result.plan, plan=True)
        yield from affected(result.deliveries)
        yield from ("", "Nothing was written.")
    else:
        yield f"Recorded as run {result.position} ({result.run})." if result.run else "Nothing to do."


def _several_records(name: str, source: r.SourceReport) -> Iterator[str]:
    if not source.several_records:
        return
    entities = "1 entity has" if source.several_records == 1 else f"{source.several_records:,} entities have"
    outcome, *advice = _AMONG_SEVERAL[source.chosen_by]
    yield f"{name}: {entities} several records. {outcome}"
    yield from (f"  {line}" for line in advice)


def added(result: r.Built | r.Recipe) -> Iterator[str]:
    if isinstance(result, r.Built):
        yield from built(result)
        return
    yield f"Wrote {_some(result.sources)} to muniment.toml."
    yield from _how_checked(result)
    yield "Recipes have not been run against the live servers, so start with a trial:"
    yield "`muniment build --limit 200`, `muniment sources --check`, and then `muniment build --refresh`."


def recipes(result: r.Recipes) -> Iterator[str]:
    for recipe in result.recipes:
        yield f"{recipe.name}: {recipe.description}, {counted(len(recipe.fields), 'field')}"
        yield from _how_checked(recipe)
        yield ""
    yield "Recipes were checked against public code and notes on GitHub. No live service was contacted."


def _how_checked(recipe: r.Recipe) -> Iterator[str]:
    rows = [["checked against", f"{one.repository}: {one.file}"] for one in recipe.checked_against]
    rows += [
        ["not confirmed", f"{', '.join(one.columns) or 'Every column'}: {one.doubt}"] for one in recipe.unconfirmed
    ]
    return grid(rows, indent="  ")


def sources(result: r.Sources) -> Iterator[str]:
    rows = [
        [
            one.source,
            one.status and one.status.state,
            len(one.fields),
            one.records,
            one.last_capture or "never",
            one.link,
        ]
        for one in result.sources
    ]
    yield from grid([["source", "state", "fields mapped", "records", "last capture", "link"], *rows])
    yield from troubles([one.status for one in result.sources if one.status and one.status.state != "ok"])
    for item in (item for item in result.sources if item.check):
        yield from ("", f"{item.source}: {'could not check' if item.check == 'unchecked' else item.check}")
        yield from (f'  missing   "{column.what}". {column.problem}' for column in item.missing)
        if item.unmapped:
            yield f"  unmapped  {', '.join(item.unmapped)}"
        if traced := item.traced:
            value = clipped(traced.value, 40)
            yield f"  traced    {traced.entity} {traced.field} = {value}  {traced.token}"
        if item.problem:
            yield f"  {item.problem}"


def decided(result: r.Decided) -> Iterator[str]:
    if result.run:
        yield f"Recorded as run {result.position} ({result.run}): {result.decision.summary}."
    else:
        yield f'Nothing was recorded. The log would say "{result.decision.summary}".'
    if len(result.tokens) == 1:
        yield from result.tokens
    yield from (f"warning: {warning}" for warning in result.warnings[:SCREENFUL])
    if result.warnings[SCREENFUL:]:
        yield "… and more warnings; --json lists them."


def pending(result: r.Pending) -> Iterator[str]:
    listed = {item.source for item in result.held}
    others = [one for one in result.ailing if one.state != "held" or one.name not in listed]
    counts = f"{len(result.held):,} held, {len(result.lapsed):,} lapsed, {len(result.unassigned):,} unassigned"
    yield f"{counts}; {by_state(others)}" if others else counts
    yield from _held(result.held)
    yield from troubles(others)
    for item in result.lapsed:
        yield ""
        yield "LAPSED  " + (f"{item.entity} {item.field} = {item.value}: " if item.entity else "") + item.why
        yield f"  {show_claims.decision(item.decision)}"
    if result.unassigned:
        yield ""
    for record in result.unassigned:
        yield f"UNASSIGNED  {_without_entity(record)}"
    if count := sum(result.unmatched_by_reason.values()):
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in result.unmatched_by_reason.items())
        yield from ("", f"Unmatched by place or address: {reasons}")
        yield from (f"  {_without_entity(record)}" for record in result.unmatched)
        yield from more(len(result.unmatched), count)


def _without_entity(record: RecordInfo) -> str:
    said = words.UNMATCHED[str(record.reason)].format(entity=record.entity, candidates=_some(record.candidates))
    located = f"  ({clipped(record.located, 60)})" if record.located else ""
    return f"{record.source}:{record.key} {said}{located}"


def log(result: r.Log) -> Iterator[str]:
    for run in result.runs:
        yield f"{run.position}  {run.id}  {run.kind}  {time(run.time)}  {run.actor}"
        yield from (f"     captured  {capture.name}  sha256:{short(capture.address)}…" for capture in run.captures)
        if run.rules:
            yield f"     rules     {_some([rule.name for rule in run.rules])}"
        if run.about:
            yield f"     of        {run.about}"
        yield from (f"     decided   {show_claims.decision(decision)}" for decision in run.decisions)
    yield from troubles(result.ailing)


def written(result: r.Written) -> Iterator[str]:
    amounts = {"entities": result.rows, "events": result.events, "bytes": result.size}
    what = next(f"{amount:,} {unit}" for unit, amount in amounts.items() if amount is not None)
    what += f", {result.address}," if result.address and result.rows is None else ""
    yield f"Wrote {what} to {result.path}."
    if result.licence:
        yield f"Licence: {result.licence}"
    yield from recorded(result.delivery, result.warnings)


def rows(result: r.Rows) -> Iterator[str]:
    return grid(
        [result.columns, *([cell if cell is None else str(cell) for cell in row.values()] for row in result.rows)]
    )


def mended(result: r.Mended) -> Iterator[str]:
    yield f"Mended {len(result.mended):,}; {len(result.remaining):,} problems remain."
    yield from (f"  mended  {item.what}" for item in result.mended[:SCREENFUL])
    yield from problems(result.remaining, "remains")


def replayed(result: r.Replayed) -> Iterator[str]:
    if result.token and result.result == "reproduced":
        yield f"Reproduced from the stored bytes and rules: {clipped(result.value)}, with the same token."
    elif result.token and result.result == "declared":
        yield f"Not replayed: a worker declared {clipped(result.value)}. Its record and bytes are whole."
    elif result.token and result.result == "attested":
        yield f"Not replayed: {clipped(result.value)} rests on a correction, which a person attested."
    else:
        attested = f" Attested, not replayed: {counted(result.attested, 'correction')}." if result.attested else ""
        attested += f" {result.declared:,} claims were declared by a worker, not replayed." * bool(result.declared)
        verdict = {
            "failed": "FAILED. ",
            "unchecked": "COULD NOT CHECK everything. ",
            "nothing to replay": "Nothing to replay. ",
        }
        reproduced = f"{counted(result.reproduced, 'claim')} reproduced from the stored bytes and rules."
        yield verdict.get(result.result, "") + reproduced + attested
    yield from problems(result.failures, "failed")
    yield from problems(result.unchecked, "unchecked")
    yield from result.notes


def audited(result: r.Audited) -> Iterator[str]:
    if result.edited is not None:
        yield (
            f"FAILED: {result.edited:,} rows are not as they were published."
            if result.edited
            else "Every row is as it was published."
        )
    if not result.sampled:
        yield "Nothing was audited, which is not a pass."
        if not result.populated:
            missing = (
                f"No cell of {', '.join(result.by_field)} has a value."
                if result.by_field
                else "No field is `required`."
            )
            yield f"{missing} Name others with --field."
        yield from problems(result.failures, "failed")
        return
    drawn = f", drawn from {result.populated:,} with seed {result.seed}" if result.sampled < result.populated else ""
    verdict = (
        "Passed"
        if result.ok
        else "Of what is there"
        if result.edited
        else "FAILED"
        if result.failures
        else "COULD NOT CHECK"
    )
    yield f"{verdict}: {result.with_path:,} of {counted(result.sampled, 'value')} reach their evidence{drawn}."
    yield ""
    groups = [
        ("all", result),
        *result.by_field.items(),
        *((f"from {name}", item) for name, item in result.by_source.items()),
    ]
    header = ["", "field completeness", "lineage completeness", "95% interval"]
    yield from grid([header, *([name, *_shares(item)] for name, item in groups)], "  ")
    if result.outdated:
        yield f"{result.outdated:,} of them are not what the store prefers today."
    if result.declared:
        yield f"{result.declared:,} of them were declared by a worker, not replayed."
    if result.attested:
        yield f"{result.attested:,} of them are corrections: attested, not replayed."
    yield from problems(result.failures, "failed")
    yield from problems(result.unchecked, "unchecked")


def _shares(item: r.Completeness) -> list[str]:
    def share(part: int, total: int) -> str:
        # Rounded down, so that only the whole is ever 100%.
        return f"{part * 10_000 // total / 100:6.2f}%  {part:,}/{total:,}" if total else "      —"

    interval = f"{item.interval[0]:.2%} to {item.interval[1]:.2%}" if item.interval else ""
    return [share(item.populated, item.cells), share(item.with_path, item.sampled), interval]


def hits(found: Hits) -> Iterator[str]:
    yield from grid([[hit.entity, hit.address] for hit in found.hits]) if found.count else ["Nothing matches."]
    yield from more(len(found.hits), found.count)


def demo(made: r.Written) -> Iterator[str]:
    yield from (f"warning: {warning}" for warning in made.warnings)
    yield from (f"The invented town of Alder Creek is in {made.path}. There, try:", "")
    yield from ("  muniment why 01-014 year_built", "  muniment serve")
