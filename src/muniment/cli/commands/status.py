"""`status`: for a person on Monday morning, and for a monitor."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import get_args

from muniment import Project
from muniment.cli.phrases import aggregates_in_quarantine
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid
from muniment.explain import needs
from muniment.model import clock
from muniment.model.reports import SourceState, SourceStatus, Status
from muniment.support.errors import counted


def by_state(sources: Sequence[SourceStatus]) -> str:
    """Such as "3 sources: 1 held, 2 ok"."""
    counts = Counter(one.state for one in sources)
    return f"{counted(len(sources), 'source')}: " + ", ".join(f"{count:,} {state}" for state, count in counts.items())


def troubles(ailing: Sequence[SourceStatus]) -> Iterator[str]:
    """What is wrong with each source, and its next step."""
    for one in ailing[:SCREENFUL]:
        yield ""
        yield f"{one.state.upper()}  {one.name}"
        yield from (f"  - {problem}" for problem in one.problems)
        if one.next_step:
            yield f"  {one.next_step}"
    if len(ailing) > SCREENFUL:
        yield from ("", f"… and {len(ailing) - SCREENFUL:,} more. `muniment status --json` lists them all.")


def _status_lines(result: Status) -> Iterator[str]:
    verdict = "Nothing needs a person." if result.ok else "NEEDS A PERSON."
    if result.sources:
        verdict += f" {by_state(result.sources)}."
    yield verdict
    ailing = [one for one in result.sources if one.state != "ok"]
    shown = result.sources[: min(len(ailing), SCREENFUL) + SCREENFUL]
    if shown:
        yield ""
        yield from grid([["source", "state", "last publication", "expected every", "last attempt"], *map(_row, shown)])
    if len(shown) < len(result.sources):
        yield f"… and {len(result.sources) - len(shown):,} more. --json lists them all."
    if result.last_refresh:
        yield f"The last `build --refresh` was at {clock.in_words(result.last_refresh)}."
    yield from troubles(ailing)
    for table in result.tables:
        yield from ("", f"{table.state.upper()}  publish to {table.target}, last made by run {table.delivery}")
        yield f"  - {table.problem} ({clock.in_words(table.time)}, by {table.actor})"
        yield f"  {table.next_step}"
    if others := list(_others(result)):
        yield from ("", *others)


def _row(one: SourceStatus) -> list[str | None]:
    attempt = clock.in_words(one.last_attempt) if one.last_attempt else "never"
    if one.outcome:
        attempt += f", {one.outcome}, by {one.actor}"
    return [one.name, one.state, clock.day_of(one.last_publication or "never"), one.expect, attempt]


def _others(result: Status) -> Iterator[str]:
    yield from (f"OWED  {erasure} {needs.ERASE_AGAIN}" for erasure in result.owed)
    for need in needs.of_reviews(result):
        yield f"{need.label.upper()}  {need.subject}. {need.advice}"
    for problem, again in islice(needs.repairs(result), SCREENFUL):
        yield f"REPAIR  {problem}. {again}"
    if result.deliveries or result.tables:
        yield needs.DISMISS
    if len(result.deliveries) > SCREENFUL:
        yield f"… and {len(result.deliveries) - SCREENFUL:,} more: see `muniment deliveries`."
    yield from (f"CLOCK  {warning}" for warning in result.warnings)
    if result.unmatched:
        yield f"Unmatched by place or address, which needs nobody: {counted(result.unmatched, 'record')}."
    if count := sum(one.count for one in result.dangling):
        yield f"References that name nothing, which need nobody: {count:,}. `muniment review` lists them."
    yield from aggregates_in_quarantine(result.quarantined_aggregates)


def _prometheus(result: Status) -> Iterator[str]:
    """The text format, version 0.0.4."""
    totals = [
        ("needs_person", "1 if anything needs a person.", int(not result.ok)),
        ("stuck_tables", "Published tables whose last publish failed or was held.", len(result.tables)),
        ("last_refresh_timestamp_seconds", "When `build --refresh` last ran, or 0.", _seconds(result.last_refresh)),
        ("owed_erasures", "Erasures that were asked for and are not done.", len(result.owed)),
        ("amended_citations", "Citations that a new edition did not confirm.", result.amended),
        ("lapsed_decisions", "Decisions that have lapsed.", len(result.lapsed)),
        ("unassigned_records", "Records that a person must match.", result.unassigned),
        ("doubtful_records", "Records that may be counted twice, or after being deleted.", result.doubts),
        (
            "quarantined_aggregates",
            "Aggregates in quarantine.",
            sum(one.count for one in result.quarantined_aggregates),
        ),
        ("unmatched_records", "Other records without an entity.", result.unmatched),
        ("dangling_references", "References that name nothing.", sum(one.count for one in result.dangling)),
        ("deliveries_needing_repair", "Deliveries with a value that was since repaired.", len(result.deliveries)),
        ("ledger_ahead_of_clock", "1 if the newest run is dated in the future.", int(bool(result.warnings))),
        ("status_timestamp_seconds", "When this was written.", _seconds(result.time)),
    ]
    for name, meaning, value in totals:
        yield from _gauge(name, meaning, [({}, value)])
    labelled = [({"source": one.name, "jurisdiction": one.jurisdiction}, one) for one in result.sources]
    yield from _gauge(
        "source_state",
        "1 for the state that a source is in, and 0 for the others.",
        [(labels | {"state": s}, int(one.state == s)) for labels, one in labelled for s in get_args(SourceState)],
    )
    yield from _gauge(
        "source_last_publication_timestamp_seconds",
        "The date of its newest release, or when that was collected.",
        [(labels, _seconds(one.last_publication)) for labels, one in labelled if one.last_publication],
    )
    yield from _gauge(
        "source_last_attempt_timestamp_seconds",
        "When anyone last looked for a publication.",
        [(labels, _seconds(one.last_attempt)) for labels, one in labelled if one.last_attempt],
    )


def _gauge(name: str, meaning: str, samples: Sequence[tuple[Mapping[str, str], int]]) -> Iterator[str]:
    yield f"# HELP muniment_{name} {meaning}"
    yield f"# TYPE muniment_{name} gauge"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        if pairs:
            yield f"muniment_{name}{{{pairs}}} {value}"
        else:
            yield f"muniment_{name} {value}"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _seconds(moment: str | None) -> int:
    """Since 1970. A date alone is its start, in UTC."""
    if moment is None:
        return 0
    return int(datetime.fromisoformat(clock.stamp(datetime.fromisoformat(moment))).timestamp())


@command(
    _status_lines,
    lambda result: 0 if result.ok else 3,
    formats={"prometheus": _prometheus},
    examples=["status", "status --format prometheus"],
)
def status(project: Project) -> Status:
    """What needs a person: sources that are held, failing or late, and more.

    It exits 0 only if nothing does, and otherwise 3.
    """
    return project.status()
