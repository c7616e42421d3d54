"""The report of a build."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from muniment.build.project import NextState, view_of
from muniment.build.undoing import Undone
from muniment.explain import pending
from muniment.explain.amendments import warnings_of_amendments
from muniment.explain.dangling import Reference, dangling, references
from muniment.explain.doubts import warnings_of_doubts
from muniment.explain.every_kind import kind_shown
from muniment.explain.quarantine import quarantined_aggregates
from muniment.explain.screen import without_stand_ins
from muniment.explain.suggestions import suggest_kind
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.names import field_name
from muniment.model.reports import Built, Held, Matches, SourceReport
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.project.load import FILE
from muniment.project.settings import ProjectSettings
from muniment.resolve.attached import attached_rows
from muniment.resolve.live import stored_rows
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import view_as_shown
from muniment.store.tables import Shape
from muniment.store.transaction import Transaction
from muniment.support.engine import Database

_PLAN_SAMPLES, _PLAN_LAPSES = 5, 20


def report(
    run: Transaction,
    project: ProjectSettings,
    outcome: NextState,
    committed: Run | None,
    failed: list[Held],
    plan: bool,
) -> Built:
    """What a build did, or with `plan` what it would do: each source's counts, what is held, and warnings."""
    view = view_as_shown(view_of(run, outcome.state))
    refs = tuple(ref for ref in outcome.state.sources if ref.jurisdiction not in run.passed)
    here = view.with_state(replace(outcome.state, sources=refs))
    sources = [one for one in here.every_source(withdrawn=True) if one.name in project.sources or not one.withdrawn]
    changed = set(committed.sources) if committed else set()
    warnings = [*run.take_warnings(), *outcome.warnings]
    for source in sources:
        if source.name in changed:
            warnings += _warnings(view.of_kind(source.definition.kind), source)
    for source in sources:
        if why := _partial(source):
            warnings.append(f"{source.name}: its last capture is partial ({why}), so it ends no claim.")
    warnings += warnings_of_doubts(here.kinds())
    if run.store.diverged:
        warnings.append("This ledger does not extend what this machine last saw of the store. Run `muniment verify`.")
    unmapped = _unmapped_columns(sources)
    preview, delivered = None, []
    if plan:
        from muniment.explain.deliveries import repaired_deliveries
        from muniment.explain.diff import diff

        preview = diff(StoreView(view.store, run.before, run.position - 1, view.as_of), view, per_field=_PLAN_SAMPLES)
        with Database() as db:
            delivered = repaired_deliveries(view, db)
        warnings += _would_lapse(view)
    else:
        warnings += pending.newly_lapsed(view)
    run_id = position = None
    if committed and not plan:
        run_id, position = committed.id, committed.position
    reports = {
        source.name: _source(view.of_kind(source.definition.kind), source, source.name in changed, unmapped)
        for source in sources
    }
    built = Built(
        run=run_id,
        position=position,
        sources=reports,
        held=[*failed, *pending.held(here), *_missing(outcome, project)],
        warnings=list(map(view.scrubbed, warnings)),
        plan=preview,
        deliveries=delivered,
        passed=len(run.passed),
        privacy=list(_privacy_changes(run, view, sources)),
        suggestions=suggest_kind(run, sources, reports),
        dangling=dangling(_changed_references(run, view), limit=0)[1],
        quarantined_aggregates=quarantined_aggregates(here) if outcome.state != run.before else [],
    )
    if view.blobs.mask:
        return without_stand_ins(built)
    return built


def _changed_references(run: Transaction, view: StoreView) -> Iterator[Reference]:
    """Those whose own kind, or the one that they name, has changed in their jurisdiction."""
    if not any(field.refers for own in view.kinds() for field in own.state.fields):
        return
    changed = {(ref.kind, ref.jurisdiction) for ref in set(run.before.sources) ^ set(view.whole.sources)}
    for one in references(view.kinds()):
        is_new = one.field not in run.before.fields_by_kind.get(one.view.kind, ())
        if is_new or changed & {(one.view.kind, one.jurisdiction), (one.target.kind, one.jurisdiction)}:
            yield one


def _privacy_changes(run: Transaction, view: StoreView, sources: Sequence[Source]) -> Iterator[str]:
    """These change no value, so nothing else in the report shows them."""
    for own in view.kinds():
        for was in run.before.fields_by_kind.get(own.kind, ()):
            field = own.fields.get(was.name)
            if field and field.personal != was.personal:
                change = "becomes" if field.personal else "stops being"
                yield f"The field {field_name(own.kind, field.name)} {change} personal."
    earlier = {ref.name: ref.address for ref in run.before.sources}
    for source in sources:
        public = source.definition.public
        if source.name in earlier and public != run.store.source(earlier[source.name]).definition.public:
            yield f"The source {source.name} {'becomes' if public else 'stops being'} public."


def behind(runs: Sequence[Undone]) -> Held | None:
    """The hold on a project file that would undo these runs, which come newest first. None if there are none."""
    if not runs:
        return None
    reasons = [f"{', '.join(places)} would go back, which undoes {pending.whose(run)}" for run, places in runs]
    insist = f"muniment build --undo {runs[0].run.position}"
    return Held(FILE, reasons, f"{pending.CATCH_UP} If you mean to undo that, run `{insist}`.")


def _would_lapse(view: StoreView) -> Iterator[str]:
    """`review` cannot list them, since a plan records nothing."""
    # A decision that names no entity comes with every kind.
    every = {(one.run, review.number): (one, review) for own in view.kinds() for one, review in pending.lapses(own)}
    found = [(decision, review) for decision, review in every.values() if review.run == view.position]
    for decision, review in found[:_PLAN_LAPSES]:
        what = f"The {decision.kind}"
        if isinstance(decision, CorrectDecision):
            corrected = decision.corrections[review.number - 1].describe(decision.kind_in_words(view))
            what = f"The correction of {corrected}"
        yield f"{what}, in run {decision.run}, would lapse."
    if more := len(found[_PLAN_LAPSES:]):
        yield f"{more:,} more decisions would lapse. After the build, `muniment review` lists them."


def _several_records(view: StoreView, source: Source) -> int:
    """How many entities have more than one of its records today."""
    keys, entities = view.decisions.movable(source.definition)
    one_each = source.definition.match.by_key and not (source.repeats_keys or keys or entities)
    if one_each or source.withdrawn or not source.tables:
        return 0
    with Database() as db:
        rows = attached_rows(db, view, source, Shape())
        crowded = f"SELECT entity FROM {rows} WHERE entity IS NOT NULL GROUP BY entity HAVING count(*) > 1"
        return int(db.rows(f"SELECT count(*) FROM ({crowded})")[0][0])


def _unmapped_columns(sources: Sequence[Source]) -> dict[str, list[str]]:
    """By source, the columns of its last capture that neither it reads, nor a source of another kind that shares it."""
    sharing = defaultdict[object, list[Source]](list)
    for source in sources:
        if source.tables:
            table = source.tables[-1]
            places = tuple((layout.member, layout.sheet, layout.layer) for layout in table.layouts)
            sharing[source.capture_of(-1).address, places, table.header].append(source)
    found = {}
    for group in sharing.values():
        for source in group:
            others = [one for one in group if one.definition.kind != source.definition.kind and not one.withdrawn]
            own = source.tables[-1].unmapped
            found[source.name] = [name for name in own if all(name in one.tables[-1].unmapped for one in others)]
    return found


def _source(view: StoreView, source: Source, changed: bool, unmapped: dict[str, list[str]]) -> SourceReport:
    summary, via, links = source.summary, source.definition.match.via, source.links
    matches = None
    if via and links:
        matches = Matches(via.by, links.matched, links.unmatched, links.ambiguous)
    return SourceReport(
        records=summary.records,
        claims=summary.claims,
        quarantined=summary.quarantined,
        repeated_keys=summary.repeated_keys,
        unmapped_columns=unmapped.get(source.name, []),
        filtered=sum(source.tables[t].counts.filtered for t in source.standing),
        captures=len(source.tables),
        changed=changed,
        withdrawn=source.withdrawn,
        read_as=_how_read(source),
        partial=_partial(source),
        matches=matches,
        references=dict(_references(view, source)),
        several_records=_several_records(view, source) if changed else None,
        chosen_by=_chosen_by(source),
        kind=kind_shown(view),
    )


def _references(view: StoreView, source: Source) -> Iterator[tuple[str, Matches]]:
    for rule in source.fills(view.of_kind(source.definition.kind).state.fields):
        if rule.via and (links := source.references.get(rule.field)):
            yield rule.field, Matches(rule.via.by, links.matched, links.unmatched, links.ambiguous)


def _how_read(source: Source) -> str | None:
    """The reader of its last capture, and what that found out about the file."""
    if not source.tables:
        return None
    table = source.tables[-1]
    layout = table.layouts[0]
    details = [table.reader]
    if source.definition.options.document and table.counts.filtered > 1:
        details.append(f"{table.counts.filtered:,} pages")
    if layout.encoding:
        details.append(layout.encoding)
    if layout.separator:
        details.append(f"separator {layout.separator!r}")
    if layout.sheet:
        details.append(f"sheet {layout.sheet}")
    return ", ".join(details)


def _chosen_by(source: Source) -> Literal["key", "date", "share", "field"]:
    if source.definition.combines:
        return "field"
    if source.links and source.links.has_shares:
        return "share"
    return "date" if source.definition.match.effective else "key"


def _partial(source: Source) -> str | None:
    return source.shortfall(-1) if source.tables else None


def _strangers(view: StoreView, source: Source) -> Iterator[str]:
    """Ids that are written differently join nothing, and nothing else would show it."""
    here = view.sources(source.definition.jurisdiction)
    own = [one for one in here if one.summary.records and not one.definition.match.via]
    if source not in own or len(own) < 2:
        return
    with Database() as db:
        ids = {
            one.name: f"SELECT entity FROM {stored_rows(db, view.blobs, one, range(len(one.tables)), Shape())}"
            for one in own
        }
        mine, others = ids.pop(source.name), " UNION ALL ".join(ids.values())
        if db.rows(f"FROM ({mine}) SEMI JOIN ({others}) USING (entity) LIMIT 1"):
            return
        for one, other in db.rows(f"FROM ({mine} LIMIT 1) a, ({others} LIMIT 1) b"):
            examples = f'Its ids are like "{one}", and theirs like "{other}".'
            yield f"{source.name} shares no entity with any other source. {examples}"


def _warnings(view: StoreView, source: Source) -> Iterator[str]:
    """What looks wrong with a source that a build has changed."""
    yield from _strangers(view, source)
    if not source.tables:
        yield from _match_warnings(source)
        return
    last = source.capture_of(-1)
    if last.date > view.as_of:
        yield f"{source.name}: {last.name} is dated {last.date}, and says nothing until then."
    yield from _match_warnings(source)
    if source.definition.options.document:
        return
    yield from warnings_of_amendments(view, source)
    yield from _last_table_warnings(source)
    for slot, attribute in enumerate(source.definition.attributes):
        lacking = [source.capture_of(t).date for t, table in enumerate(source.tables) if table.found[slot] is None]
        if lacking:
            dates = ", ".join(lacking[-5:])
            yield f'{source.name}: the capture of {dates} has no column "{attribute[0]}", so it is blank there.'
    yield from _slot_warnings(source)


def _slot_warnings(source: Source) -> Iterator[str]:
    """The columns that a slot of its last capture lacks, though another slot has them."""
    slots, table = source.definition.match.slots, source.tables[-1]
    if not slots:
        return
    lacking = []
    for attribute, found in zip(source.definition.attributes, table.found, strict=True):
        if found and slots.varies(attribute):
            for names, columns in zip(slots.in_each(attribute), table.layouts[0].slots, strict=True):
                if names and found not in dict(columns):
                    lacking.append(f'"{names[0]}"')
    if lacking:
        yield f"{source.name}: its last capture has no column {' or '.join(lacking)}, so that is blank there."


def _match_warnings(source: Source) -> Iterator[str]:
    via, links = source.definition.match.via, source.links
    if via and links and source.tables and not links.matched:
        yield f"{source.name}: its match by {via.by} attaches no record to any entity's {via.to}."
    if links and links.ambiguous:
        yield f"{source.name}: the entity of some records is in doubt. `muniment review` lists them."
    for field, filled in source.references.items():
        if not filled.matched:
            yield f"{source.name}: its match fills {field} for no record."
        if filled.ambiguous:
            yield f"{source.name}: the {field} of some records is in doubt. `muniment review` lists them."


def _last_table_warnings(source: Source) -> Iterator[str]:
    table = source.tables[-1]
    if len(source.tables) > 1:
        for field, column in table.columns.items():
            was, now = source.tables[-2].columns[field].convention.values, column.convention.values
            if was and now and was != now:
                yield f'{source.name}: {field} is written "{now}" in its last capture, and "{was}" in the one before.'
    for note in sorted({layout.note for layout in table.layouts if layout.note}):
        yield f"{source.name}: {note}."
    if not source.summary.records and table.counts.filtered:
        yield f"{source.name}: `where` keeps none of its {table.counts.filtered:,} records."
    if table.counts.rejected > table.counts.records:
        yield f"{source.name}: most of its rows are in quarantine."
    for field, column in table.columns.items():
        if column.tally.quarantined > column.tally.claims:
            yield f"{source.name}: most of what it says of {field} is in quarantine."


def _missing(outcome: NextState, project: ProjectSettings) -> Iterator[Held]:
    for source, published in outcome.missing:
        what, name = "it", source
        if published:
            what, name = f"its release of {published}", f"{source}@{published}"
        advice = f'Put it back (if a colleague added it, pull), or run `muniment withdraw {name} --reason "…"`.'
        yield Held(source, [f"{what} is missing from {FILE}, and still contributes"], advice)
    if (outcome.state.retain_years or 0) > (project.retain_years or 0):
        reason = f"{FILE} shortens it from {outcome.state.retain_years}, which takes a decision"
        yield Held("retain_years", [reason], 'Put it back, or run `muniment retain --reason "…"`.')
    if set(outcome.state.approvers) != {key.strip() for key in project.approvers}:
        reason = f"{FILE} names others than the store has, and only an approver can change them"
        yield Held("approvers", [reason], "Put them back, or have an approver run `muniment build`.")
