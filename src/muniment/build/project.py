"""A build: from the project's settings and files to the next state of the store."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.offer import Offer
from muniment.acquire.replies import Permit
from muniment.build.approvers import approvers_after
from muniment.build.captures import Intake, Missing, unlisted
from muniment.build.checkout import Checkout
from muniment.build.editions import judged, with_citations
from muniment.build.kind_changes import refuse_confused_kinds
from muniment.build.matching.references import with_references
from muniment.build.matching.step import linked
from muniment.build.reviews import reviewed
from muniment.build.series import Verdicts, advance
from muniment.build.spool import Opened
from muniment.build.workers import Workers
from muniment.model import clock
from muniment.model.captures import Capture
from muniment.model.decisions.base import EntityId
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.decisions.entities import MergeDecision
from muniment.model.rules import MATCHED, SELECTION
from muniment.model.state import FieldDefinition, Links, Source, SourceDefinition, State
from muniment.model.state import Mapping as FieldMapping
from muniment.project.load import FILE, within
from muniment.project.settings import ProjectSettings, place_of_field
from muniment.resolve.view import StoreView
from muniment.rules.define import Definer
from muniment.store import Store
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError, suggest
from muniment.support.work import Progress


class NextState(NamedTuple):
    """What a build would commit, what the project file no longer lists, and what to tell the user."""

    state: State
    missing: list[Missing]
    warnings: list[str]


class Definitions(NamedTuple):
    """The project file's fields and sources, with every rule measured and given its version."""

    fields: dict[str, tuple[FieldDefinition, ...]]
    """By kind."""
    sources: list[SourceDefinition]


class _AdvanceTask(NamedTuple):
    """All that it takes to bring one source up to date, in a form that can be sent to another machine."""

    definition: SourceDefinition
    captures: list[Capture]
    before: Source | None
    verdicts: Verdicts
    geocoder_rates: dict[str, float]
    """Requests a second, by the URL of each geocoder that it may ask."""
    opened: Opened | None


class _LinkTask(NamedTuple):
    """All that it takes to match one source by place or address. `state` has only what it is matched against."""

    state: State
    position: int
    as_of: str
    source: Source
    done: Links | None
    references_done: dict[str, Links]


def define(run: Transaction, project: ProjectSettings, folder: Path, elsewhere: Collection[str]) -> Definitions:
    """Turn the project's settings into definitions. Raises InputError for a setting that cannot be followed.

    `elsewhere` names the project's sources in the jurisdictions that this build passes over.
    """
    _check_preferences(run, project, elsewhere)
    definer = Definer(project, folder, run.store.blobs, _earlier_mappings(run))
    sources = [definer.source(name) for name in project.sources]
    fields = {kind: definer.fields(kind, [] if run.passed else sources) for kind in project.fields_by_kind}
    return Definitions(fields, sources)


def _check_preferences(run: Transaction, project: ProjectSettings, elsewhere: Collection[str]) -> None:
    """Refuse a `prefer` that names something other than a source."""
    known = {*project.sources, *elsewhere}
    known.update(ref.name for ref in run.before.sources if ref.jurisdiction in run.passed)
    known.update(name for name, source in run.sources.items() if not source.definition.traits.in_project_file)
    for kind, fields in project.fields_by_kind.items():
        for name, field in fields.items():
            if isinstance(field.prefer, str):
                continue
            for source in field.prefer:
                if source not in known:
                    with within(place_of_field(kind, name)):
                        problem = f'`prefer` names "{source}", which is not a source.'
                        raise InputError(problem, suggest(source, project.sources))


def _earlier_mappings(run: Transaction) -> list[FieldMapping]:
    """The store's rules, from this build's own sources, or from any one source if all of those are new."""
    sources = list(run.sources.values())
    if not sources and run.before.sources:
        sources = [run.store.source(run.before.sources[0].address)]
    mappings = [mapping for source in sources for mapping in source.definition.mappings]
    fields = [field for own in run.before.fields_by_kind.values() for field in own]
    return mappings + [field.across for field in fields if field.across]


def next_state(
    run: Transaction,
    project: ProjectSettings,
    definitions: Definitions,
    offers: dict[str, list[Offer]],
    workers: Workers,
    *,
    checkout: Checkout,
    geocode: bool,
    opened: Mapping[str, Opened],
) -> NextState:
    """Work out the state that follows from these definitions and the files on offer. Nothing is committed.

    1. Take in each source's new files as captures.
    2. Bring each source's tables up to date.
    3. Carry over the store's sources and fields that the project file does not have.
    4. Match by place and address, and check which decisions have lapsed.

    `opened` has, by source, any capture that the caller has already opened.
    """
    standing = view_of(run, run.before).decisions.standing
    tasks: list[_AdvanceTask] = []
    missing_releases: list[Missing] = []
    warnings: list[str] = []
    for definition in definitions.sources:
        name = definition.name
        before = run.sources.get(name)
        if before and not before.definition.traits.in_project_file:
            raise InputError(f"{FILE}, sources.{name}: a worker stamps a source of that name.", "Rename this one.")
        intake = Intake(run, checkout, name, offers[name], is_document=definition.options.document)
        missing = list(unlisted(name, intake.captures, offers[name], Verdicts.of(name, standing)))
        task = _AdvanceTask(
            definition=definition,
            captures=intake.captures,
            before=before,
            verdicts=Verdicts.of(name, standing, tuple(str(item.published) for item in missing)),
            geocoder_rates=_geocoder_rates(project, name) if geocode else {},
            opened=opened.get(name),
        )
        tasks.append(task)
        missing_releases += missing
        warnings += intake.warnings

    advanced = _advance_all(run.store, tasks, workers)

    sources = _with_stored_sources(run, [advanced[name] for name in project.sources])
    sources = with_citations(run.store.blobs, sources, run.sources, workers.progress)
    carried = [source for source in run.sources.values() if source.name not in project.sources]
    missing_sources = [source for source in carried if _is_missing(source)]
    state = replace(run.before, kind=project.kind, kinds={})
    for kind in dict.fromkeys([*definitions.fields, *run.before.kinds]):
        fields = _fields_of(run, kind, definitions.fields.get(kind, ()), carried)
        if kind in definitions.fields or fields or any(source.definition.kind == kind for source in sources):
            state = state.with_fields(kind, fields)
    refuse_confused_kinds(view_of(run, run.before), state)
    # Only a decision shortens the time for which evidence is kept.
    years = max(project.retain_years or 0, run.before.retain_years or 0) or project.retain_years

    state = replace(state, retain_years=years, approvers=approvers_after(run, project.approvers))

    state = settled(run, state, sources, workers)
    return NextState(state, missing_releases + [Missing(source.name) for source in missing_sources], warnings)


def _geocoder_rates(project: ProjectSettings, source: str) -> dict[str, float]:
    geocoders = [rule.geocode for rule in project.sources[source].rules if rule.geocode]
    return {geocoder.url: geocoder.requests_per_second for geocoder in geocoders}


def _advance_all(store: Store, tasks: Sequence[_AdvanceTask], workers: Workers) -> dict[str, Source]:
    # A geocoder's key and its rate limit are this machine's, so a source that may ask one is built here.
    here = [task for task in tasks if task.geocoder_rates]
    anywhere = [task for task in tasks if not task.geocoder_rates]
    advanced = Workers(workers.progress).map(_advance, store, here) + workers.map(_advance, store, anywhere)
    return {source.name: source for source in advanced}


def _advance(store: Store, task: _AdvanceTask, progress: Progress) -> Source:
    if task.definition.cites:
        return judged(store, task.definition, task.captures, task.before, task.verdicts, progress)
    permit = Permit(store.objects, task.geocoder_rates) if task.geocoder_rates else None
    return advance(
        store.blobs, task.definition, task.captures, task.before, task.verdicts, progress, permit, task.opened
    )


def _with_stored_sources(run: Transaction, built: Sequence[Source]) -> list[Source]:
    """The sources that were built, and those that only the store has, in order of preference."""
    sources = list(built)
    names = {source.name for source in built}
    for index, source in enumerate(run.sources.values()):
        if source.name in names:
            continue
        if source.definition.traits.in_project_file:
            # It was taken out of the project file, and keeps its place.
            sources.insert(index, source)
        else:
            # A worker's source follows those of the project file, unless `prefer` names it.
            sources.append(_with_todays_selection(source))
    return sources


def _is_missing(carried: Source) -> bool:
    """Whether a source that the project file does not have should be there: it once was, and it still has claims."""
    return carried.definition.traits.in_project_file and bool(carried.tables) and not carried.withdrawn


def _fields_of(
    run: Transaction, kind: str, declared: Sequence[FieldDefinition], carried: Sequence[Source]
) -> list[FieldDefinition]:
    """The fields that a kind will have. `carried` are the store's sources that the project file lacks."""
    earlier = run.before.fields_by_kind.get(kind, ())
    carried = [source for source in carried if source.definition.kind == kind]
    fields = _with_stored_fields(run, declared, earlier, carried)
    fields = _with_preferences_held(fields, earlier, list(filter(_is_missing, carried)))
    fields = _without_lost_partners(fields)
    return _with_workers_marks(fields, carried)


def _with_stored_fields(
    run: Transaction, declared: Sequence[FieldDefinition], earlier: Sequence[FieldDefinition], carried: Sequence[Source]
) -> list[FieldDefinition]:
    """The declared fields, and the store's that a carried source or a jurisdiction that is passed over still needs."""
    fields = list(declared)
    if run.passed:
        names = {field.name for field in declared}
        fields += [field for field in earlier if field.name not in names]
    for source in carried:
        is_live_worker = not source.definition.traits.in_project_file and not source.withdrawn
        if is_live_worker or _is_missing(source):
            fields += _fields_kept(source, earlier, fields)
    return fields


def _fields_kept(
    source: Source, earlier: Sequence[FieldDefinition], fields: Sequence[FieldDefinition]
) -> list[FieldDefinition]:
    """The fields that a carried source states and `fields` lacks. Refuses one that `fields` has as something else."""
    declared = {field.name: field for field in fields}
    kept = []
    for field in earlier:
        if field.name not in source.definition.fields:
            continue
        now = declared.get(field.name)
        if now is None:
            kept.append(field)
        elif (now.type, now.unit, now.across) != (field.type, field.unit, None):
            why = f"is missing from {FILE}" if source.definition.traits.in_project_file else "is stamped by a worker"
            unit = f" in {field.unit}" if field.unit else ""
            raise InputError(
                f"fields.{field.name} differs in type or unit from what {source.name} states, which {why}.",
                f"Make it a {field.type} again{unit}, rename it, or run `muniment withdraw {source.name}`.",
            )
    return kept


def _with_preferences_held(
    fields: Sequence[FieldDefinition], earlier: Sequence[FieldDefinition], missing: Sequence[Source]
) -> list[FieldDefinition]:
    """A missing source may have been written out of a `prefer` too, and nothing may change while it is held."""
    stated = {name for source in missing for name in source.definition.fields}
    held = {field.name: field.prefer for field in earlier if field.name in stated}
    return [replace(field, prefer=held.get(field.name, field.prefer)) for field in fields]


def _with_workers_marks(fields: Sequence[FieldDefinition], carried: Sequence[Source]) -> list[FieldDefinition]:
    """A field that a worker declared personal stays so, though the project file does not say it."""
    marked = {name for source in carried for name, mapping in source.definition.fields.items() if mapping.personal}
    return [replace(field, personal=field.personal or field.name in marked) for field in fields]


def _with_todays_selection(source: Source) -> Source:
    """A worker's source has no entry in the project file that would bring it up to date."""
    return replace(source, definition=replace(source.definition, selection=SELECTION))


def _without_lost_partners(fields: list[FieldDefinition]) -> list[FieldDefinition]:
    """A field that the project file no longer declares may have gone with one that has left the store."""
    names = {field.name for field in fields}
    kept = []
    for field in fields:
        if field.partner is not None and field.partner not in names:
            field = replace(field, goes_with=None, derived_with=None)
        kept.append(field)
    return kept


def settled(run: Transaction, state: State, sources: Sequence[Source], workers: Workers) -> State:
    """Return the state with these sources in it, their matches by place and address made, and its lapses found."""
    if not any(_needs_links(state, source) for source in sources):
        return _with_reviews(run, state, sources)

    matched = _with_links(run, state, sources, run.sources, workers)
    first_pass = _with_reviews(run, state, matched.values())
    if first_pass.reviews == state.reviews:
        return first_pass

    # A corrected shape or address may just have lapsed, and with it what was corrected of a match by it.
    matched_again = _with_links(run, first_pass, sources, matched, workers)
    return _with_reviews(run, first_pass, matched_again.values())


def _needs_links(state: State, source: Source) -> bool:
    """Whether it is matched by place or address, fills a reference so, or has links of one that it no longer fills."""
    fields = state.fields_by_kind.get(source.definition.kind, ())
    return bool(source.definition.match.via or source.references or source.fills(fields))


def _with_reviews(run: Transaction, state: State, sources: Iterable[Source]) -> State:
    """The state with these sources, and each decision checked against them."""
    state = replace(state, sources=run.refer(sources))
    if state == run.before:
        return state
    view = view_of(run, state)
    return reviewed(view, _only_corrected(view, run.before))


def _only_corrected(view: StoreView, before: State) -> set[EntityId] | None:
    """If all that is new is a decision of corrections: its entities, and any that a merge may make one with them."""
    state = view.whole
    if not state.decisions or replace(state, decisions=state.decisions[:-1]) != before:
        return None
    *earlier, new = view.every_decision()
    if not isinstance(new, CorrectDecision):
        return None
    merges = [decision for decision in earlier if isinstance(decision, MergeDecision)]
    return {entity for decision in (new, *merges) for entity in decision.entities()}


def _with_links(
    run: Transaction, state: State, sources: Sequence[Source], earlier: Mapping[str, Source], workers: Workers
) -> dict[str, Source]:
    """All the sources by name, with links for those that match by place or address. `earlier` has links to reuse."""
    naming_entities = run.refer(source for source in sources if not source.definition.match.via)
    tasks = []
    for source in sources:
        if not _needs_links(state, source):
            continue
        targets = tuple(ref for ref in naming_entities if ref.jurisdiction == source.definition.jurisdiction)
        task = _LinkTask(
            state=replace(state, sources=targets),
            position=run.position,
            as_of=clock.day_of(run.started),
            source=source,
            done=earlier.get(source.name, source).links,
            references_done=earlier.get(source.name, source).references,
        )
        tasks.append(task)
    with_links = workers.map(_link, run.store, tasks)
    return {source.name: source for source in (*sources, *with_links)}


def _link(store: Store, task: _LinkTask, progress: Progress) -> Source:
    view = StoreView(store, task.state, task.position, task.as_of).of_kind(task.source.definition.kind)
    source = task.source
    if source.definition.match.via:
        source = linked(view, source, task.done, progress)
    return with_references(view, source, task.references_done, progress)


def view_of(run: Transaction, state: State) -> StoreView:
    """A view of a state as if this run had committed it, asked about the day on which the run began."""
    return StoreView(run.store, state, run.position, clock.day_of(run.started))


def refuse_half_changed(run: Transaction, definitions: Definitions) -> None:
    """Raise InputError if a build of only some jurisdictions would change a field that all of them share."""
    for kind, earlier in run.before.fields_by_kind.items():
        declared = definitions.fields.get(kind, ())
        sources = [definition for definition in definitions.sources if definition.kind == kind]
        changed = [*_with_changed_rules(run, declared, sources), *_with_changed_definitions(earlier, declared)]
        if changed:
            problem = f"{place_of_field(kind, changed[0])} has changed, and every jurisdiction shares it."
            raise InputError(problem, "Build once without naming a source.")


def _with_changed_rules(
    run: Transaction, fields: Sequence[FieldDefinition], sources: Sequence[SourceDefinition]
) -> Iterator[str]:
    """The fields that a rebuilt source had, and that are now gone or derived in another way."""
    declared = {field.name for field in fields}
    rules = [mapping.rule for definition in sources for mapping in definition.mappings]
    expressions = {rule.field: rule.expression for rule in rules if rule.derived}
    for definition in sources:
        if definition.name not in run.sources:
            continue
        for mapping in run.sources[definition.name].definition.mappings:
            old = mapping.rule
            if old.field == MATCHED:
                continue
            derived_otherwise = old.derived and expressions.get(old.field, old.expression) != old.expression
            if old.field not in declared or derived_otherwise:
                yield old.field


def _with_changed_definitions(earlier: Sequence[FieldDefinition], fields: Sequence[FieldDefinition]) -> Iterator[str]:
    """The store's fields that are now declared otherwise, or that were derived across records and are gone."""
    declared = {field.name: field for field in fields}
    for old in earlier:
        new = declared.get(old.name)
        if new is None:
            if old.across:
                yield old.name
            continue
        # How a field is chosen is no part of any source's tables, so it can change everywhere at once.
        chosen_as_before = replace(
            new, prefer=old.prefer, goes_with=old.goes_with, derived_with=old.derived_with, required=old.required
        )
        if chosen_as_before != old:
            yield old.name
