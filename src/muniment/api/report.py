"""The report of a build."""

from collections.abc import Iterator

from muniment.build.project import Outcome, moment_of
from muniment.explain import pending
from muniment.model.reports import Built, Held, SourceReport
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.project.load import FILE
from muniment.project.settings import ProjectSettings
from muniment.resolve.moment import Moment
from muniment.store.transaction import Transaction

_PLAN_SAMPLES = 5


def report(run: Transaction, project: ProjectSettings, outcome: Outcome, committed: Run | None, plan: bool) -> Built:
    moment = moment_of(run, outcome.state)
    sources = [
        source for source in moment.sources(withdrawn=True) if source.name in project.sources or not source.withdrawn
    ]
    changed = committed.sources if committed else ()
    warnings = [
        *outcome.warnings,
        *(text for source in sources if source.name in changed for text in _warnings(source)),
    ]
    preview = None
    if plan:
        from muniment.explain.diff import diff

        preview = diff(Moment(run.store, run.before, run.position - 1, moment.as_of), moment, per_field=_PLAN_SAMPLES)
    return Built(
        committed.id if committed and not plan else None,
        committed.position if committed and not plan else None,
        {source.name: _source(source, source.name in changed) for source in sources},
        [*pending.held(moment), *_missing(outcome, project)],
        [*warnings, *lapses(moment)],
        preview,
    )


def lapses(moment: Moment) -> list[str]:
    count = len(list(pending.lapsed(moment, moment.position)))
    return [f"{count:,} corrections or manual matches lapsed. `muniment review` lists them."] if count else []


def _source(source: Source, changed: bool) -> SourceReport:
    summary, last = source.summary, source.tables[-1] if source.tables else None
    layout = last.layouts[0] if last else None
    details = (
        [
            last.reader,
            layout.encoding,
            layout.separator and f"separator {layout.separator!r}",
            layout.sheet and f"sheet {layout.sheet}",
        ]
        if last and layout
        else []
    )
    return SourceReport(
        summary.records,
        summary.claims,
        summary.quarantined,
        summary.repeated_keys,
        list(last.unmapped) if last else [],
        sum(source.tables[t].counts.filtered for t in source.standing),
        len(source.tables),
        changed,
        source.withdrawn,
        ", ".join(filter(None, details)) or None,
    )


def _warnings(source: Source) -> Iterator[str]:
    if source.tables and not source.summary.records and source.tables[-1].counts.filtered:
        yield f"{source.name}: `where` keeps none of its {source.tables[-1].counts.filtered:,} records."
    for table in source.tables[-1:]:
        if table.counts.rejected > table.counts.records:
            yield f"{source.name}: most of its rows are in quarantine."
        for field, column in table.columns.items():
            if column.tally.quarantined > column.tally.claims:
                yield f"{source.name}: most of what it says of {field} is in quarantine."
    for slot, attribute in enumerate(source.definition.attributes):
        lacking = [source.capture_of(t).date for t, table in enumerate(source.tables) if table.found[slot] is None]
        if lacking:
            dates = ", ".join(lacking[-5:])
            yield f'{source.name}: the capture of {dates} has no column "{attribute[0]}", so it is blank there.'


def _missing(outcome: Outcome, project: ProjectSettings) -> Iterator[Held]:
    for source, published in outcome.missing:
        what, name = (f"its release of {published}", f"{source}@{published}") if published else ("it", source)
        advice = f'Put it back, or run `muniment withdraw {name} --reason "…"`.'
        yield Held(source, [f"{what} is missing from {FILE}, and still contributes"], advice)
    if (outcome.state.retain_years or 0) > (project.retain_years or 0):
        reason = f"{FILE} shortens it from {outcome.state.retain_years}, which takes a decision"
        yield Held("retain_years", [reason], 'Put it back, or run `muniment retain --reason "…"`.')
